"""Telling XLA when to compute a value."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.kernels.switch import instead_of

Value = TypeVar("Value")


@instead_of(lambda value: value)
def once(value: Value) -> Value:
    """`value`, which XLA may not compute again inside each loop that reads it."""
    return jax.lax.optimization_barrier(value)


def _plain_rarely(needed: Array, change: Callable[[Array, Any], Any], seed: Array, value: Any) -> Any:
    return jax.lax.cond(needed, change, lambda _, same: same, seed, value)


@instead_of(_plain_rarely)
def rarely(needed: Array, change: Callable[[Array, Value], Value], seed: Array, value: Value) -> Value:
    """`change(seed, value)` if `needed`, and else `value`.

    Under `vmap` a `cond` always runs both sides. This is a loop that runs once if any member of the batch needs it.
    """

    def run(carry: tuple[Array, Value]) -> tuple[Array, Value]:
        # Unless the seed depends on the carry, XLA moves the work that stems from it out of the loop.
        return jnp.zeros((), bool), change(jnp.where(carry[0], seed, 0), carry[1])

    return jax.lax.while_loop(lambda carry: carry[0], run, (needed, value))[1]
