"""Our environments as gymnax ones. Importing this module imports gymnax."""

from typing import Any

import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment
from gymnax.environments import spaces as gymnax_spaces
from jax import Array

from jaxrl.core import spaces
from jaxrl.core.simple_spaces import Discrete
from jaxrl.core.spaces import Space
from jaxrl.core.types import PyTree
from jaxrl.envs.base import Environment


class State(struct.PyTreeNode):
    world: PyTree
    obs: PyTree
    time: Array
    terminated: Array
    truncated: Array


class Params(struct.PyTreeNode):
    """`env` carries the physics. An episode is truncated at its limit or at this one, whichever comes first."""

    env: Environment
    max_steps_in_episode: int


class Exported(environment.Environment):
    """A gymnax environment that plays the true task of one of ours."""

    def __init__(self, env: Environment) -> None:
        self._env = env

    @property
    def name(self) -> str:
        return type(self._env).__name__

    @property
    def default_params(self) -> Params:
        return Params(self._env, getattr(self._env, "max_steps", 1_000_000))

    @property
    def num_actions(self) -> int:
        return spaces.size(spaces.as_space(self._env.action_space))

    def reset_env(self, key: Array, params: Params) -> tuple[PyTree, State]:
        world, obs = params.env.reset(key)
        return obs, State(world, obs, jnp.zeros((), jnp.int32), jnp.zeros((), bool), jnp.zeros((), bool))

    def step_env(self, key: Array, state: State, action: PyTree, params: Params) -> tuple[Any, ...]:
        world, outcome = params.env.step(key, state.world, action)
        state = State(world, outcome.obs, state.time + 1, outcome.terminated, outcome.truncated)
        return outcome.obs, state, outcome.reward, outcome.terminated, {}

    def get_obs(self, state: State, params: Params | None = None, key: Array | None = None) -> PyTree:
        return state.obs

    def is_terminated(self, state: State, params: Params) -> Array:
        return state.terminated

    def is_truncated(self, state: State, params: Params) -> Array:
        return state.truncated | (state.time >= params.max_steps_in_episode)

    def observation_space(self, params: Params | None = None) -> Any:
        return _convert(spaces.as_space(self._env.observation_space))

    def action_space(self, params: Params | None = None) -> Any:
        return _convert(spaces.as_space(self._env.action_space))


def _convert(space: Space) -> Any:
    if isinstance(space, Discrete) and not space.start:
        return gymnax_spaces.Discrete(space.n)
    if spaces.is_simple(space):  # gymnax has no other kinds of choice
        return gymnax_spaces.Box(*space.bounds, space.shape, space.dtype)
    if isinstance(space, dict):
        return gymnax_spaces.Dict({name: _convert(part) for name, part in space.items()})
    return gymnax_spaces.Tuple([_convert(part) for part in space])
