"""Functions over pytrees that are stacked along their first axis."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl.kernels.switch import instead_of


def _plain_map_stack(function: Callable[..., Any], *stacks: Any, shared: tuple[Any, ...] = ()) -> Any:
    return jax.vmap(lambda *each: function(*each, *shared))(*stacks)


@instead_of(_plain_map_stack)
def map_stack(function: Callable[..., Any], *stacks: Any, shared: tuple[Any, ...] = ()) -> Any:
    """`vmap` over `stacks`, followed by `shared` arguments.

    A stack of one is unwrapped instead, since XLA copies transposed weights when it has to drop an axis of length 1.
    """
    if len(jax.tree.leaves(stacks)[0]) > 1:
        return _plain_map_stack(function, *stacks, shared=shared)
    return jax.tree.map(lambda x: jnp.asarray(x)[None], function(*jax.tree.map(lambda x: x[0], stacks), *shared))
