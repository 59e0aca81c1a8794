"""Drawing indices in proportion to their weights.

A tree is a list of levels from the root's children down to the weights. Wide nodes make few levels, each of which is
one vectorized step. A parent is always summed afresh from its children, so that rounding errors cannot build up.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import randomness
from jaxrl.kernels.control import once

_WIDTH = 32


def init(size: int) -> list[Array]:
    """A tree of `size` zero weights."""
    nodes = -(-size // _WIDTH)
    return [*(init(nodes) if nodes > 1 else []), jnp.zeros((nodes, _WIDTH), jnp.float32)]


def assign(tree: list[Array], indices: Array, weights: Array) -> list[Array]:
    """Set some weights. An index that is given twice takes the larger one."""
    nodes, slots = jnp.divmod(indices, _WIDTH)
    levels = [tree[-1].at[nodes, slots].set(0.0).at[nodes, slots].max(weights)]
    for level in reversed(tree[:-1]):
        sums = levels[0][once(nodes)].sum(axis=1)
        nodes, slots = jnp.divmod(nodes, _WIDTH)
        levels.insert(0, level.at[nodes, slots].set(sums))
    return levels


def draw(key: Array, tree: list[Array], count: int) -> tuple[Array, Array]:
    """`count` independent indices and their weights. An index of weight 0 is never drawn."""
    earlier = np.triu(np.ones((_WIDTH, _WIDTH), np.float32), 1)
    slots, indices = jnp.arange(_WIDTH, dtype=jnp.int32)[None], jnp.zeros(count, jnp.int32)
    # A fresh number at each level reaches rows that one float32 could not tell apart.
    for level, uniform in zip(tree, randomness.uniform(key, (len(tree), count)), strict=True):
        children = level[once(indices)]
        before = jnp.matmul(children, earlier, precision="highest")
        point = uniform * (before[:, -1] + children[:, -1])
        indices = indices * _WIDTH + jnp.max(jnp.where((children > 0) & (before <= point[:, None]), slots, 0), axis=1)
    # Reading the leaves again would make XLA copy them all before the next change.
    return indices, jnp.sum(jnp.where(slots == (indices % _WIDTH)[:, None], children, 0.0), axis=1)
