"""Whether an environment keeps its contract, found by tracing it once."""

import operator
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.core import spaces
from jaxrl.core.errors import JaxrlError
from jaxrl.core.spaces import Space
from jaxrl.core.types import Outcome, PyTree
from jaxrl.envs.base import Environment


def check_contract(env: Environment) -> None:
    """Raise `JaxrlError` if what `env` returns does not match its spaces, or changes type between reset and step."""
    jax.eval_shape(_check, env)


def _check(env: Environment) -> None:
    name, key = type(env).__name__, jax.random.key(0)
    observation_space, action_space = spaces.as_space(env.observation_space), spaces.as_space(env.action_space)
    world, obs = _pair(env.reset(key), f"{name}.reset must return (world, obs)")
    _check_fit(obs, observation_space, f"{name}.reset")
    contract = f"{name}.step must return (world, jaxrl.Outcome(obs, reward, terminated, truncated))"
    next_world, outcome = _pair(env.step(key, world, spaces.zeros(action_space)), contract)
    if not isinstance(outcome, Outcome):
        raise JaxrlError(contract)
    _check_fit(outcome.obs, observation_space, f"{name}.step")
    for part, before, after in [("world", world, next_world), ("observation", obs, outcome.obs)]:
        if _types(before) != _types(after):
            raise JaxrlError(
                f"{name}'s {part} is {_types(before)} from reset but {_types(after)} from step; make them equal"
            )
    if _shape(outcome.reward) != spaces.reward_shape(action_space):
        wanted = spaces.reward_shape(action_space)
        raise JaxrlError(f"{name}.step must return a reward array of shape {wanted}, not {_types(outcome.reward)}")
    for flag in ("terminated", "truncated"):
        if _types(getattr(outcome, flag)) != "bool[]":
            raise JaxrlError(f"{name}.step must return one boolean as `{flag}`, not {_types(getattr(outcome, flag))}")


def _pair(result: Any, contract: str) -> tuple[Any, Any]:
    if not isinstance(result, tuple) or len(result) != 2:
        raise JaxrlError(contract)
    return result


def _check_fit(obs: PyTree, space: Space, source: str) -> None:
    wanted = spaces.zeros(space)
    fits = operator.eq(jax.tree.structure(obs), jax.tree.structure(wanted)) and all(
        _shape(found) == example.shape and not (_is_float(found) and not _is_float(example))
        for found, example in zip(jax.tree.leaves(obs), jax.tree.leaves(wanted), strict=True)
    )
    if not fits:
        raise JaxrlError(
            f"{source} returns an observation of {_types(obs)}, but observation_space says {_types(wanted)}; "
            "change one to match the other"
        )


def _is_float(value: Any) -> bool:
    return jnp.issubdtype(jnp.result_type(value), jnp.floating)


def _shape(value: Any) -> tuple[int, ...] | None:
    return None if isinstance(value, tuple | list) else jnp.shape(value)


def _types(tree: PyTree) -> Any:
    return jax.tree.map(lambda leaf: f"{jnp.result_type(leaf)}{list(jnp.shape(leaf))}", tree)
