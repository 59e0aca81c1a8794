"""Every random number is a function of a run's key, a stream and a count within that stream."""

import enum

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike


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


def indices_below(key: Array, count: int, limit: ArrayLike) -> Array:
    """`count` uniform integers in [0, limit), from one hash. Unlike a scaled float32, they reach every value."""
    bits = jax.random.bits(key, (count,), jnp.uint32)
    return jax.lax.mulhi(bits, jnp.asarray(limit).astype(jnp.uint32)).astype(jnp.int32)
