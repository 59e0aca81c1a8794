"""Targets, losses and schedules, on arrays."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.types import Batch, Transition


def bootstrap_target(batch: Batch, next_value: Array, gamma: ArrayLike) -> Array:
    """The n-step return. Only termination ends it; at a time limit the value still counts."""
    chex.assert_equal_shape([batch.reward, batch.terminated, next_value])
    future = jnp.where(batch.terminated, 0.0, gamma**batch.horizon * next_value)
    return jax.lax.stop_gradient(batch.reward + future)


def lambda_returns(rollout: Transition, next_value: Array, gamma: ArrayLike, trace: ArrayLike) -> Array:
    """The λ-return of each step of a rollout, whose first axis is time. Less the step's own value, it is GAE.

    `next_value` is that of each true next observation. A time limit and the rollout's end bootstrap from it.
    """
    chex.assert_equal_shape([rollout.reward, rollout.terminated, next_value])
    future = jnp.where(rollout.terminated, 0.0, gamma * next_value)
    carried = jnp.where(rollout.terminated | rollout.truncated, 0.0, trace).at[-1].set(0.0)

    def earlier(later: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        found = step[0] + step[1] * later
        return found, found

    steps = rollout.reward + (1 - carried) * future, carried * gamma
    return jax.lax.stop_gradient(jax.lax.scan(earlier, jnp.zeros_like(steps[0][0]), steps, reverse=True)[1])


def td_loss(td_error: Array, weight: ArrayLike, huber: bool = False) -> Array:
    """The weighted mean of the squared error, or of the Huber loss with a threshold of 1."""
    return jnp.mean(weight * (optax.huber_loss(td_error) if huber else jnp.square(td_error)))


def linear_decay(start: ArrayLike, end: ArrayLike, duration: ArrayLike, step: ArrayLike) -> Array:
    """From `start` to `end` over `duration` steps, then `end`. Every argument may be traced."""
    done = jnp.minimum(jnp.asarray(step, jnp.float32) / jnp.asarray(duration, jnp.float32), 1.0)
    return start * (1 - done) + end * done
