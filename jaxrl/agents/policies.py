"""A distribution over actions: a softmax for each choice, and for a `Box` a Gaussian, clipped to its bounds."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents import unit_actions
from jaxrl.core import randomness, spaces
from jaxrl.core.simple_spaces import Box
from jaxrl.core.spaces import Space
from jaxrl.core.types import PyTree
from jaxrl.kernels.elementwise import pick


class Policy(NamedTuple):
    """`output` has the logits, −∞ where illegal, and the means in units of half the range, in the space's order."""

    space: Space
    output: Array
    log_deviation: Array | None  # of each continuous dimension

    def mode(self) -> PyTree:
        return unit_actions.decode(self.space, self.output)

    def sample(self, key: Array) -> PyTree:
        pieces = unit_actions.split(self.space, self.output)
        keys = [key] if len(pieces) == 1 else randomness.split(key, len(pieces))
        noisy = [
            x + jnp.broadcast_to(jnp.exp(self._log_deviation()), x.shape) * randomness.normal(key, x.shape)
            if isinstance(part, Box)
            else x + randomness.gumbel(key, x.shape)
            for key, (part, x) in zip(keys, pieces, strict=True)
        ]
        return unit_actions.decode(self.space, jnp.concatenate(noisy, axis=-1))

    def log_probability(self, action: PyTree) -> Array:
        """An action at a bound has the chance of all that is clipped to it (Fujita and Maeda 2018)."""
        pieces, found = (piece for _, piece in unit_actions.split(self.space, self.output)), []
        for part, value in zip(spaces.simple_spaces(self.space), jax.tree.leaves(action), strict=True):
            if isinstance(part, Box):
                found.append(self._of_box(part, next(pieces), value))
            else:
                found += [pick(jax.nn.log_softmax(next(pieces)), option) for option in part.to_options(value)]
        return sum(found[1:], found[0])

    def entropy(self) -> Array:
        """That of a `Box` is taken before clipping."""
        found = []
        for part, x in unit_actions.split(self.space, self.output):
            if isinstance(part, Box):
                found.append(
                    jnp.sum(self._log_deviation() + 0.5 * math.log(2 * math.pi * math.e))
                    + jnp.zeros(x.shape[:-1], x.dtype)
                )
            else:
                logs = jax.nn.log_softmax(x)
                found.append(-jnp.sum(jnp.exp(logs) * jnp.maximum(logs, -1e30), axis=-1))
        return sum(found[1:], found[0])

    def _of_box(self, box: Box, mean: Array, value: Array) -> Array:
        log_deviation = jnp.broadcast_to(self._log_deviation(), mean.shape)
        at_low, at_high = ((value == np.broadcast_to(bound, value.shape)).reshape(mean.shape) for bound in box.bounds)
        z = (box.to_unit(value).reshape(mean.shape) - mean) * jnp.exp(-log_deviation)
        inside = -0.5 * (z**2 + math.log(2 * math.pi)) - log_deviation
        return jnp.where(at_low | at_high, jax.scipy.special.log_ndtr(jnp.where(at_low, z, -z)), inside).sum(axis=-1)

    def _log_deviation(self) -> Array:
        assert self.log_deviation is not None
        return self.log_deviation
