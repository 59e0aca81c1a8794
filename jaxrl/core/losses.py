"""Targets, losses and schedules, on arrays."""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxrl.core.types import Batch


def bootstrap_target(batch: Batch, next_value: Array, gamma: ArrayLike) -> Array:
    """The n-step return. Only termination ends it; at a time limit the value still counts."""
    chex.assert_equal_shape([batch.reward, batch.terminated, next_value])
    future = jnp.where(batch.terminated, 0.0, gamma**batch.horizon * next_value)
    return jax.lax.stop_gradient(batch.reward + future)


def td_loss(td_error: Array, weight: ArrayLike, huber: bool = False) -> Array:
    """The weighted mean of the squared error, or of the Huber loss with a threshold of 1."""
    return jnp.mean(weight * (optax.huber_loss(td_error) if huber else jnp.square(td_error)))


def linear_decay(start: ArrayLike, end: ArrayLike, duration: ArrayLike, step: ArrayLike) -> Array:
    """From `start` to `end` over `duration` steps, then `end`. Every argument may be traced."""
    done = jnp.minimum(jnp.asarray(step, jnp.float32) / jnp.asarray(duration, jnp.float32), 1.0)
    return start * (1 - done) + end * done
