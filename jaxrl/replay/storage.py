"""How transitions lie in memory: few arrays, so that a write or a draw is few operations."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core.types import PyTree


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """Packs a record into columns, losing nothing.

    Flags and 32-bit fields share the first column, bit for bit. Every other field, such as a byte image, has a
    column of its own type.
    """

    structure: jax.tree_util.PyTreeDef
    fields: tuple[jax.ShapeDtypeStruct, ...]

    @classmethod
    def of(cls, example: PyTree) -> "Layout":
        leaves, structure = jax.tree.flatten(example)
        return cls(structure, tuple(jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) for leaf in leaves))

    def pack(self, records: PyTree) -> list[Array]:
        """Columns with a row for each record, from one record or from a batch of them."""
        words, own = [], []
        for field, leaf in zip(self.fields, self.structure.flatten_up_to(records), strict=True):
            rows = jnp.asarray(leaf).astype(field.dtype).reshape(-1, math.prod(field.shape))
            if not _shares_column(field):
                own.append(rows)
            else:
                words.append(rows.astype(jnp.uint32) if field.dtype == bool else rows.view(jnp.uint32))
        return [jnp.concatenate(words, axis=1), *own]

    def unpack(self, columns: list[Array]) -> PyTree:
        """The records in rows of the columns, keeping the leading axes."""
        words, own, offset, leaves = columns[0], iter(columns[1:]), 0, []
        for field in self.fields:
            if _shares_column(field):
                part = words[..., offset : offset + field.size]
                offset += field.size
                rows = part != 0 if field.dtype == bool else part.view(field.dtype)
            else:
                rows = next(own)
            leaves.append(rows.reshape(words.shape[:-1] + field.shape))
        return self.structure.unflatten(leaves)


def _shares_column(field: jax.ShapeDtypeStruct) -> bool:
    return np.dtype(field.dtype).itemsize == 4 or (field.dtype == bool and field.shape == ())
