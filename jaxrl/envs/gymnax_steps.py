"""A step of a gymnax environment with no automatic reset, and with a time limit told from a termination.

Importing this module imports gymnax.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
from gymnax.environments import environment
from jax import Array

from jaxrl.core.errors import JaxrlError
from jaxrl.core.types import PyTree

_FINAL, _UNWRAPPED = "final_observation", "jaxrl_unwrapped_observation"


def step(env: Any, key: Array, world: PyTree, action: PyTree, params: Any) -> tuple[Any, ...]:
    """The observation, the world, the reward, and whether the episode terminated and was truncated."""
    if getattr(type(env), "step", None) is environment.Environment.step:
        return _bare_step(env, key, world, action, params)[:5]
    # A wrapper's `step_env` skips the wrapper, so take its `step`, over an environment that does not reset.
    return _without_resets(env).step(key, world, action, params)[:5]


class _NoResets(environment.Environment):
    """Takes the place of gymnax's own `step`."""

    def step(self, key: Array, state: PyTree, action: PyTree, params: Any = None) -> tuple[Any, ...]:
        params = self.default_params if params is None else params
        *found, terminated, truncated, info = _bare_step(self, jax.random.split(key)[0], state, action, params)
        more = {"terminated": terminated, "truncated": truncated, _FINAL: found[0], _UNWRAPPED: found[0]}
        return *found, terminated, truncated, {**info, **more}


class _Settled:
    """Goes over each wrapper's `step`, so that `obs` and the final observation are both the true next one."""

    def step(self, *arguments: Any, **named: Any) -> tuple[Any, ...]:
        result = super().step(*arguments, **named)  # type: ignore[misc]
        if len(result) != 6:
            raise JaxrlError(
                f"{type(self).__name__}.step returns {len(result)} values; it must follow gymnax 1.1 and return "
                "(obs, state, reward, terminated, truncated, info), so that a time limit is not taken for the end"
            )
        obs, world, reward, terminated, truncated, info = result
        if _FINAL in info and _shapes(info[_FINAL]) == _shapes(obs):
            # It counts only if the wrapper has kept it up. Many change `obs` alone.
            is_kept_up = ~_are_equal(info[_FINAL], info[_UNWRAPPED]) if _UNWRAPPED in info else True
            is_final = jnp.reshape(jnp.logical_or(terminated, truncated) & is_kept_up, ())
            obs = jax.tree.map(functools.partial(jnp.where, is_final), info[_FINAL], obs)
        return obs, world, reward, terminated, truncated, {**info, _FINAL: obs, _UNWRAPPED: obs}


def _without_resets(env: Any) -> Any:
    """A copy of a chain of wrappers, over an environment that does not reset."""
    kind: Any = type(env)
    copy = object.__new__(_mixed(kind))
    for name, value in vars(env).items():
        is_inner = hasattr(type(value), "step") or name == "_env"
        vars(copy)[name] = _without_resets(value) if is_inner and hasattr(value, "default_params") else value
    return copy


@functools.cache
def _mixed(kind: type) -> Any:
    over = (_Settled,) if hasattr(kind, "step") else ()
    under = (_NoResets,) if issubclass(kind, environment.Environment) else ()
    return type(kind.__name__, (*over, kind, *under), {"__module__": kind.__module__})


def _bare_step(env: Any, key: Array, world: PyTree, action: PyTree, params: Any) -> tuple[Any, ...]:
    obs, after, reward, done, info = env.step_env(key, world, action, params)
    if not _may_fold_its_limit(env):
        return obs, after, reward, done, env.is_truncated(after, params), info
    terminated = done = jnp.asarray(done, bool)
    limit = getattr(params, "max_steps_in_episode", None)
    if limit is not None:
        # Ask whether it would have ended with more time. XLA computes what the two steps share only once.
        longer = dataclasses.replace(params, max_steps_in_episode=2 * limit + 2)
        terminated = done & jnp.asarray(env.step_env(key, world, action, longer)[3], bool)
    truncated = jnp.zeros_like(done)
    if _defines(env, "is_truncated") or (limit is not None and hasattr(after, "time")):
        truncated = jnp.asarray(env.is_truncated(after, params), bool)
    if _defines(env, "is_terminal") and hasattr(after, "time"):
        # Its limit may have another name. The one that it inherits from gymnax, of one step, is then not meant.
        is_unset = limit is None or limit == environment.EnvParams.max_steps_in_episode
        rewound = dataclasses.replace(after, time=jnp.zeros_like(after.time))
        by_the_clock = jnp.logical_and(
            env.is_terminal(after, params), jnp.logical_not(env.is_terminal(rewound, params))
        )
        terminated &= ~(by_the_clock & is_unset)
        truncated &= jnp.logical_not(is_unset)
    return obs, after, reward, terminated, truncated | (done & ~terminated), info


def _may_fold_its_limit(env: Any) -> bool:
    """Before gymnax 1.0, `step_env` counted the time limit as `done`, and there was no `is_terminated`."""
    if _defines(env, "is_terminal") or _defines(env, "step_env"):
        return not _defines(env, "is_terminated")
    return False


def _defines(env: Any, method: str) -> bool:
    """Whether the method comes from a class outside gymnax."""
    owner = next(kind for kind in type(env).__mro__ if method in vars(kind))
    return not owner.__module__.startswith("gymnax.")


def _shapes(tree: PyTree) -> Any:
    return jax.tree.structure(tree), list(map(jnp.shape, jax.tree.leaves(tree)))


def _are_equal(a: PyTree, b: PyTree) -> Array:
    if _shapes(a) != _shapes(b):
        return jnp.zeros((), bool)
    return jnp.all(jnp.array(jax.tree.leaves(jax.tree.map(jnp.array_equal, a, b))))
