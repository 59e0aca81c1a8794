"""LayerNorm with its sums as matrix-vector products, which XLA runs several times faster than reductions."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier

from jaxrl.kernels.switch import instead_of

_EPSILON = 1e-6


def _plain_layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    scale, bias = (jax.lax.broadcast_to_rank(each, x.ndim) for each in (scale, bias))
    return jax.nn.standardize(x, epsilon=_EPSILON) * scale + bias


@instead_of(_plain_layer_norm)
def layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    """Standardize over the last axis, then scale and shift."""
    return _layer_norm(x.reshape(-1, x.shape[-1]), scale, bias).reshape(x.shape)


@jax.custom_vjp
def _layer_norm(x: Array, scale: Array, bias: Array) -> Array:
    return _forward(x, scale, bias)[0]


def _forward(x: Array, scale: Array, bias: Array) -> tuple[Array, tuple[Array, Array, Array]]:
    even = jnp.full(x.shape[1], 1 / x.shape[1], x.dtype)
    centred = x - _rows_by(x, even)
    steepness = optimization_barrier(jax.lax.rsqrt(_rows_by(centred * centred, even) + _EPSILON))
    standard = centred * steepness
    return standard * scale[None] + bias[None], (standard, steepness, scale)


def _backward(saved: tuple[Array, Array, Array], cotangent: Array) -> tuple[Array, Array, Array]:
    standard, steepness, scale = saved
    cotangent = optimization_barrier(cotangent)
    product, weights, ones = (
        cotangent * standard,
        scale / len(scale),
        optimization_barrier(jnp.ones(len(standard), scale.dtype)),
    )
    x_gradient = steepness * (
        cotangent * scale[None] - _rows_by(cotangent, weights) - standard * _rows_by(product, weights)
    )
    return x_gradient, ones @ product, ones @ cotangent


_layer_norm.defvjp(_forward, _backward)


def _rows_by(rows: Array, weights: Array) -> Array:
    return (rows @ optimization_barrier(weights))[:, None]
