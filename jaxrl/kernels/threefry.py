"""The hash behind `jax.random`, written out.

On a CPU JAX runs it as a loop of about eighty operations, which costs more than a small network. Here it is one.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl.kernels.switch import instead_of

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_KEY_PARITY = np.uint32(0x1BD11BDA)


def _plain_bits(key: Array, shape: tuple[int, ...]) -> Array:
    return jax.random.bits(_as_threefry(key), shape, jnp.uint32)


@instead_of(_plain_bits)
def bits(key: Array, shape: tuple[int, ...]) -> Array:
    """Random 32-bit words."""
    return _hashed(key, jnp.arange(math.prod(shape)), jnp.bitwise_xor).reshape(shape)


def _plain_folded_words(key: Array, numbers: ArrayLike) -> Array:
    keys = jax.vmap(jax.random.fold_in, (None, 0))(_as_threefry(key), jnp.ravel(numbers))
    return jax.random.key_data(keys).reshape(*jnp.shape(numbers), 2)


@instead_of(_plain_folded_words)
def folded_words(key: Array, numbers: ArrayLike) -> Array:
    """The two words of an independent key for each number."""
    return _hashed(key, numbers, _as_key)


def _as_threefry(key: Array) -> Array:
    words = jax.random.key_data(key)
    return jax.random.wrap_key_data(jnp.stack([words[0], words[-1]]), impl="threefry2x32")


def _as_key(left: Array, right: Array) -> Array:
    return jnp.stack([left, right], axis=-1)


@functools.partial(jax.jit, static_argnums=2)
def _hashed(key: Array, numbers: ArrayLike, combine: Callable[[Array, Array], Array]) -> Array:
    """Threefry-2×32 (Salmon et al. 2011) of each number, with its two words combined."""
    words = jax.lax.optimization_barrier(jax.random.key_data(key))
    schedule = words[0], words[-1], words[0] ^ words[-1] ^ _KEY_PARITY
    left, right = schedule[0], jnp.asarray(numbers).astype(jnp.uint32) + schedule[1]
    for block in range(1, 6):
        for rotation in _ROTATIONS[(block - 1) % 2]:
            left = left + right
            right = left ^ (right << rotation | right >> 32 - rotation)
        left, right = left + schedule[block % 3], right + schedule[(block + 1) % 3] + block
    return jax.lax.optimization_barrier(combine(left, right))
