"""A convolution as a product on patches, which stays fast under `vmap`."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.kernels.products import affine
from jaxrl.kernels.switch import instead_of


def _plain_convolve(image: Array, kernel: Array, bias: Array, size: int) -> Array:
    images, filters = image.reshape(-1, *image.shape[-3:]), kernel.reshape(size, size, -1, len(bias))
    found = jax.lax.conv_general_dilated(images, filters, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return (found + bias[None, None, None]).reshape(image.shape[:-3] + found.shape[1:])


@instead_of(_plain_convolve)
def convolve(image: Array, kernel: Array, bias: Array, size: int) -> Array:
    """`size`×`size` filters with no padding. `kernel` has a row for each row, column and channel of a patch."""
    height, width = (side - size + 1 for side in image.shape[-3:-1])
    shifts = [image[..., i : height + i, j : width + j, :] for i in range(size) for j in range(size)]
    return affine(jnp.concatenate(shifts, axis=-1), kernel, bias)
