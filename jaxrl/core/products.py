"""The affine map of a dense layer, arranged for the small matrices of RL.

A matrix library costs more to call than a thin product takes, so thin products are written as sums, which XLA fuses
into one vectorized loop. The barriers stop XLA from computing a value again inside each loop that reads it.
"""

import functools
import operator

import jax
from jax import Array
from jax.lax import optimization_barrier

_THIN = 8  # a side of a matrix at most this long is not worth a library call
_MAX_TERMS = 128  # longer sums cost more to compile than they save


def affine(x: Array, kernel: Array, bias: Array) -> Array:
    """`x @ kernel + bias` over any leading axes. Differentiable in reverse mode."""
    return _affine(x.reshape(-1, x.shape[-1]), kernel, bias).reshape(*x.shape[:-1], len(bias))


@jax.custom_vjp
def _affine(x: Array, kernel: Array, bias: Array) -> Array:
    product = _sum_of_outer_products(x.T, kernel) if len(kernel) <= _THIN else x @ kernel
    return product + bias[None]


def _forward(x: Array, kernel: Array, bias: Array) -> tuple[Array, tuple[Array, Array]]:
    return _affine(x, kernel, bias), (x, kernel)


def _backward(saved: tuple[Array, Array], cotangent: Array) -> tuple[Array, Array, Array]:
    x, kernel = saved
    cotangent = optimization_barrier(cotangent)
    if kernel.shape[1] <= _THIN:
        x_gradient = _sum_of_outer_products(cotangent.T, optimization_barrier(kernel.T))
        kernel_gradient = _contract_rows(cotangent, x).T
    else:
        x_gradient = cotangent @ kernel.T
        kernel_gradient = _contract_rows(x, cotangent)
    unroll = len(x) <= _MAX_TERMS and kernel.shape[1] > _THIN
    bias_gradient = _sum_of_rows(cotangent) if unroll else cotangent.sum(axis=0)
    return x_gradient, kernel_gradient, optimization_barrier(bias_gradient)


_affine.defvjp(_forward, _backward)


def _contract_rows(a: Array, b: Array) -> Array:
    """`a.T @ b`. Left to itself XLA folds the transpose into the product, and then leaves its fast kernel."""
    if a.shape[1] <= _THIN and len(a) <= _MAX_TERMS:
        return optimization_barrier(_sum_of_outer_products(a, b))
    return optimization_barrier(optimization_barrier(a.T) @ b)


@jax.jit
def _sum_of_outer_products(a: Array, b: Array) -> Array:
    return functools.reduce(operator.add, (a[row][:, None] * b[row][None] for row in range(len(a))))


@jax.jit
def _sum_of_rows(a: Array) -> Array:
    return functools.reduce(operator.add, (a[row] for row in range(len(a))))
