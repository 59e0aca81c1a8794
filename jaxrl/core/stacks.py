"""Functions over pytrees that are stacked along their first axis."""

from collections.abc import Callable
from typing import Any

import jax

from jaxrl.core.types import PyTree


def map_stack(function: Callable[..., PyTree], *stacks: PyTree, shared: tuple[Any, ...] = ()) -> PyTree:
    """`vmap` over `stacks`, followed by `shared` arguments.

    A stack of one is unwrapped instead, since XLA copies transposed weights when it has to drop an axis of length 1.
    """
    if len(jax.tree.leaves(stacks)[0]) > 1:
        return jax.vmap(lambda *each: function(*each, *shared))(*stacks)
    return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], stacks), *shared))
