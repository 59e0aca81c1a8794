"""The affine map of a dense layer, arranged for the small matrices of RL.

A matrix library costs more to call than a thin product takes, so thin products are written as sums, which XLA fuses
into one vectorized loop. The barriers stop XLA from computing a value again inside each loop that reads it.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import optimization_barrier

from jaxrl.kernels.switch import instead_of

_THIN = 8  # a side of a matrix at most this long is not worth a library call
_MAX_TERMS = 128  # longer sums cost more to compile than they save
_FEW_ROWS = 32  # a sum over this many keeps its factors in registers, and beats a transpose and a library call
_SMALL_MATRIX = 64 * 64  # but only if the result stays in the first cache
_FEW_COLUMNS = 4  # a matrix-vector product for each beats a library call
_CHAINS = 4  # independent partial sums, so that an addition need not wait for the one before


def _plain_affine(x: Array, kernel: Array, bias: Array) -> Array:
    return x @ kernel + jax.lax.broadcast_to_rank(bias, x.ndim)


@instead_of(_plain_affine)
def affine(x: Array, kernel: Array, bias: Array) -> Array:
    """`x @ kernel + bias` over any leading axes. Only the plain form has forward-mode gradients."""
    return _affine(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], len(bias))


@jax.custom_vjp
def _affine(x: Array, kernel: Array, bias: Array) -> Array:
    return _product(x, kernel) + bias[None]


def _forward(x: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, Array]]:
    return _affine(x, kernel, bias), (x, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array, Array]:
    x, kernel = saved
    cotangent = optimization_barrier(cotangent)
    if kernel.shape[1] <= _THIN:
        x_gradient = _product(cotangent, optimization_barrier(kernel.T))
        kernel_gradient = _contract_rows(cotangent, x).T
    else:
        x_gradient = _product(cotangent, kernel.T)
        kernel_gradient = _contract_rows(x, cotangent)
    unroll = len(x) <= _MAX_TERMS and kernel.shape[1] > _THIN
    bias_gradient = _sum_of_rows(cotangent) if unroll else cotangent.sum(axis=0)
    return x_gradient, kernel_gradient, optimization_barrier(bias_gradient)


_affine.defvjp(_forward, _backward)


def _product(a: Array, b: Array) -> Array:
    if len(b) <= _THIN:
        return _sum_of_outer_products(a.T, b)
    if b.shape[1] <= _FEW_COLUMNS and len(a) > 1:
        return jnp.stack([a @ column for column in b.T], axis=-1)
    return a @ b


def _contract_rows(a: Array, b: Array) -> Array:
    """`a.T @ b`. Left to itself XLA folds the transpose into the product, and then leaves its fast kernel."""
    if a.shape[1] <= _THIN and len(a) <= _MAX_TERMS:
        return optimization_barrier(_sum_of_outer_products(a, b))
    a, b = optimization_barrier((a, b))
    if len(a) <= _FEW_ROWS and a.shape[1] * b.shape[1] <= _SMALL_MATRIX:
        return optimization_barrier(_sum_of_outer_products(a, b))
    return optimization_barrier(optimization_barrier(a.T) @ b)


@jax.jit
def _sum_of_outer_products(a: Array, b: Array) -> Array:
    return _total(list(map(jax.lax.mul, _rows(a[:, :, None]), _rows(b[:, None]))))


@jax.jit
def _sum_of_rows(a: Array) -> Array:
    return _total(_rows(a))


def _rows(a: Array) -> Sequence[Array]:
    return jax.lax.split(a, [1] * len(a))  # one operation to trace, where indexing has several for each row


def _total(terms: Sequence[Array]) -> Array:
    add_up = functools.partial(functools.reduce, jax.lax.add)
    chains = _CHAINS if len(terms) > _THIN else 1
    return add_up([add_up(terms[first::chains]) for first in range(chains)])[0]
