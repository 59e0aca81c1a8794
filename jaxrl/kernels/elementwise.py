"""Selections written as arithmetic, which vectorizes better."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.kernels.switch import instead_of


@instead_of(jax.nn.relu)
def relu(x: Array) -> Array:
    """Its gradient reads the output, so the input need not be kept."""
    return _relu(x)


@jax.custom_jvp
def _relu(x: Array) -> Array:
    return jnp.maximum(x, 0)


# A product with 0 or 1. As a `where` it becomes a masked store, which is eight times slower on AMD's Zen 3.
_relu.defjvps(lambda tangent, y, x: tangent * jnp.ceil(jnp.minimum(y, 1)))


def _plain_pick(values: Array, index: Array) -> Array:
    return jnp.take_along_axis(jnp.asarray(values), jnp.asarray(index)[..., None], axis=-1)[..., 0]


@instead_of(_plain_pick)
def pick(values: Array, index: Array) -> Array:
    """Each row's value at its index. A masked sum is faster than a gather, and so is its gradient."""
    return jnp.sum(jnp.where(jax.nn.one_hot(index, values.shape[-1], dtype=bool), values, 0.0), axis=-1)
