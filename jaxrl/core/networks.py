"""The default networks, and how any Flax Linen module is called."""

from typing import Any, Literal, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import randomness, spaces
from jaxrl.core.errors import JaxrlError
from jaxrl.core.spaces import Box, Discrete
from jaxrl.core.types import PyTree
from jaxrl.kernels.elementwise import relu
from jaxrl.kernels.products import affine

Network: TypeAlias = nn.Module
Normalization: TypeAlias = Literal["none", "layer", "batch"]

_STATISTICS = "batch_stats"


def init(network: Network, key: Array, outputs: int, *inputs: Any) -> PyTree:
    """Fresh variables, from one example of each input. The network must give `outputs` numbers for each."""
    output, variables = network.init_with_output(key, *jax.tree.map(lambda x: x[None], inputs))
    if jnp.shape(output) != (1, outputs):
        raise JaxrlError(
            f"{type(network).__name__} must return shape (1, {outputs}) for a batch of one, not {jnp.shape(output)}"
        )
    return variables


def apply(network: Network, variables: PyTree, *inputs: Any) -> Array:
    """The network's output, with any running statistics held still."""
    return jnp.asarray(network.apply(variables, *inputs))


def train(network: Network, variables: PyTree, *inputs: Any) -> tuple[Array, PyTree]:
    """The network's output on a training batch, and its running statistics after seeing it."""
    if _STATISTICS not in variables:
        return apply(network, variables, *inputs), {}
    return network.apply(variables, *inputs, mutable=[_STATISTICS])


def untrained(variables: PyTree) -> PyTree:
    """The collections that gradients must leave alone, such as running statistics."""
    return {name: each for name, each in variables.items() if name != "params"} if "params" in variables else {}


class Dense(nn.Module):
    """An affine layer whose weights and biases start uniform within 1 / √inputs."""

    outputs: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        bound = x.shape[-1] ** -0.5
        kernel = self.param("kernel", _uniform, (x.shape[-1], self.outputs), bound)
        return affine(x, kernel, self.param("bias", _uniform, (self.outputs,), bound))


class Lookup(nn.Module):
    """A dense layer on a one-hot input, computed by picking a row. A bias would only tie the rows together."""

    rows: int
    outputs: int

    @nn.compact
    def __call__(self, index: Array) -> Array:
        kernel = self.param("kernel", _uniform, (self.rows, self.outputs), self.rows**-0.5)
        return jnp.take(kernel, jnp.asarray(index), axis=0, mode="clip")


class Convolution(nn.Module):
    """A 3×3 ReLU convolution, flattened. As a product on patches it stays fast under `vmap`."""

    channels: int = 16

    @nn.compact
    def __call__(self, image: Array) -> Array:
        *leading, height, width, _ = image.shape
        shifts = [image[..., i : height - 2 + i, j : width - 2 + j, :] for i in range(3) for j in range(3)]
        return relu(Dense(self.channels)(jnp.concatenate(shifts, axis=-1))).reshape(*leading, -1)


class Standardize(nn.Module):
    """Shifts and scales features by their running mean and variance over the training batches."""

    @nn.compact
    def __call__(self, x: Array) -> Array:
        mean = self.variable(_STATISTICS, "mean", jnp.zeros, x.shape[-1], jnp.float32)
        variance = self.variable(_STATISTICS, "variance", jnp.ones, x.shape[-1], jnp.float32)
        batches = self.variable(_STATISTICS, "batches", jnp.zeros, (), jnp.float32)
        rows = x.reshape(-1, x.shape[-1])
        if _is_training(self):
            batches.value = jnp.minimum(batches.value + 1, 10_000)  # older batches fade, as the replay moves on
            rate, shift = 1 / batches.value, rows.mean(axis=0) - mean.value
            mean.value += rate * shift
            variance.value = (1 - rate) * (variance.value + rate * shift**2) + rate * rows.var(axis=0)
        scaled = (rows - mean.value[None]) * jax.lax.rsqrt(variance.value[None] + 1e-8)
        return jnp.clip(scaled, -10, 10).reshape(x.shape)


class MLP(nn.Module):
    """ReLU layers and a linear output, on an observation and, for a critic, an action.

    An image, meaning a Box of height, width and channels, first passes through a small convolution.
    """

    observation_space: Any
    hidden: tuple[int, ...]
    outputs: int
    normalization: Normalization = "none"
    standardize: bool = False

    @nn.compact
    def __call__(self, obs: PyTree, action: Array | None = None) -> Array:
        space, widths = self.observation_space, (*self.hidden, self.outputs)
        if isinstance(space, Discrete) and action is None and not self.standardize:
            x = Lookup(space.n, widths[0], name="layer_0")(obs)
        else:
            x = self._features(obs)
            x = Dense(widths[0], name="layer_0")(x if action is None else jnp.concatenate([x, action], axis=-1))
        for index, width in enumerate(widths[1:], start=1):
            if self.normalization == "layer":
                x = nn.LayerNorm(name=f"norm_{index}")(x)
            elif self.normalization == "batch":
                x = nn.BatchNorm(use_running_average=not _is_training(self), name=f"norm_{index}")(x)
            x = Dense(width, name=f"layer_{index}")(relu(x))
        return x

    def _features(self, obs: PyTree) -> Array:
        space = self.observation_space
        x = spaces.flatten(space, obs)
        if self.standardize:
            x = Standardize(name="standardize")(x)
        if not is_image(space):
            return x
        if space.dtype == jnp.uint8 and not self.standardize:
            x = x / space.high.max()
        return Convolution(name="convolution")(x.reshape(x.shape[:-1] + space.shape))


def is_image(space: Any) -> bool:
    return isinstance(space, Box) and len(space.shape) == 3 and min(space.shape[:2]) >= 3


def _uniform(key: Array, shape: tuple[int, ...], bound: float) -> Array:
    return randomness.uniform(key, shape, -bound, bound)


def _is_training(module: nn.Module) -> bool:
    return module.is_mutable_collection(_STATISTICS) and not module.is_initializing()
