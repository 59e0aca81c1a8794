"""Every random number is a function of a run's key, a stream and a count within that stream.

The draws here give the same numbers as `jax.random` does for a Threefry key.
"""

import enum
import math

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxrl.kernels import threefry
from jaxrl.kernels.control import once

_SHUFFLE_ROUNDS = 12


class Stream(enum.IntEnum):
    """Renumbering these changes every result."""

    WEIGHTS = 0
    RESET = 1
    EXPLORE = 2
    STEP = 3
    SAMPLE = 4
    UPDATE = 5
    EVALUATE = 6
    RETEST = 7
    TEST = 8


def root_of(key: Array) -> Array:
    """The 64 random bits from which all of a run's keys are made."""
    return jax.random.bits(key, (2,), jnp.uint32)


def stream_keys(root: Array, stream: ArrayLike, counts: ArrayLike) -> Array:
    """A key for each count.

    Threefry is a block cipher, so keys need only differ to give independent numbers. That saves the two hashes of
    `fold_in` at every use.
    """
    words = jnp.broadcast_arrays(root[0] ^ jnp.uint32(stream), root[1] ^ jnp.asarray(counts).astype(jnp.uint32))
    return jax.random.wrap_key_data(jnp.stack(words, axis=-1), impl="threefry2x32")


def split(key: Array, count: int = 2) -> Array:
    """`count` independent keys."""
    return fold_in(key, jnp.arange(count))


def fold_in(key: Array, numbers: ArrayLike) -> Array:
    """An independent key for each number."""
    return jax.random.wrap_key_data(threefry.folded_words(key, numbers), impl="threefry2x32")


def indices_below(key: Array, count: int, limit: ArrayLike) -> Array:
    """`count` uniform integers in [0, limit), from one hash. Unlike a scaled float32, they reach every value."""
    return jax.lax.mulhi(threefry.bits(key, (count,)), jnp.asarray(limit).astype(jnp.uint32)).astype(jnp.int32)


def permutations(key: Array, count: int, size: int) -> Array:
    """`count` shuffles of the numbers below `size`, as rows.

    Each round of swap-or-not (Hoang et al. 2012) pairs the numbers up and swaps some pairs. Unlike a sort, that is
    one vectorized loop.
    """
    words = threefry.bits(key, (_SHUFFLE_ROUNDS, 2, count, 1))
    pivots, salts = once((jax.lax.mulhi(words[:, 0], jnp.uint32(size)), words[:, 1]))
    places = jnp.broadcast_to(jnp.arange(size, dtype=jnp.uint32), (count, size))
    for pivot, salt in zip(pivots, salts, strict=True):
        partner = jnp.where(pivot >= places, pivot - places, pivot + size - places)
        mixed = (jnp.maximum(places, partner) ^ salt) * jnp.uint32(0x9E3779B1)
        places = once(jnp.where((mixed ^ mixed >> 15) * jnp.uint32(0x85EBCA6B) >> 31 == 1, partner, places))
    return places.astype(jnp.int32)


def uniform(key: Array, shape: tuple[int, ...], low: float = 0.0, high: float = 1.0) -> Array:
    """Float32 numbers in [low, high)."""
    unit = (threefry.bits(key, shape) >> 9).astype(jnp.float32) * 2.0**-23
    return jnp.maximum(low, unit * (high - low) + low)


def normal(key: Array, shape: tuple[int, ...]) -> Array:
    inside = uniform(key, shape, -1 + 2.0**-24)
    return once(math.sqrt(2) * jax.lax.erf_inv(inside))


def gumbel(key: Array, shape: tuple[int, ...]) -> Array:
    return -jnp.log(-jnp.log(uniform(key, shape, 2.0**-126)))
