import chex
import jax
import numpy as np
import pytest
from probes import KEY

from jaxrl import Box, Discrete
from jaxrl.core import layers, networks
from jaxrl.core.layers import MLP, Held
from jaxrl.kernels.products import affine

pytestmark = pytest.mark.usefixtures("strict_ranks")


def apply(module, variables, x):
    return jax.jit(module.apply)(variables, x)


def train(module, variables, x):
    return jax.jit(lambda: networks.Model(module, None).train(KEY, variables, x))()


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("rows", "inputs", "outputs"),
    [
        *[((), 3, 2), ((5,), 8, 9), ((5,), 9, 8), ((2, 3), 12, 10), ((129,), 3, 12), ((129,), 12, 1)],
        *[((32,), 64, 64), ((32,), 65, 64), ((33,), 12, 10), ((33,), 12, 4), ((33,), 4, 12)],
    ],
)
def test_affine_and_its_gradients_equal_the_plain_product(rows, inputs, outputs):
    x, kernel, bias, slope = normal(*rows, inputs), normal(inputs, outputs), normal(outputs), normal(*rows, outputs)

    @jax.jit
    def value_and_gradients(*arguments):
        value, backward = jax.vjp(affine, *arguments)
        return value, *backward(slope)

    flat_x, flat_slope = x.reshape(-1, inputs), slope.reshape(-1, outputs)
    expected = x @ kernel + bias, slope @ kernel.T, flat_x.T @ flat_slope, flat_slope.sum(axis=0)
    chex.assert_trees_all_close(value_and_gradients(x, kernel, bias), expected, atol=1e-4)


def test_convolution_equals_the_library_one():
    images, kernel, bias = normal(2, 5, 4, 3), normal(3, 3, 3, 16), normal(16)
    variables = {"params": {"Dense_0": {"kernel": kernel.reshape(27, 16), "bias": bias}}}
    plain = jax.lax.conv_general_dilated(images, kernel, (1, 1), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    expected = np.maximum(np.asarray(plain) + bias, 0).reshape(2, -1)
    np.testing.assert_allclose(apply(layers.Convolution(), variables, images), expected, atol=1e-5)


def test_a_discrete_observation_acts_as_its_one_hot():
    kernel, index = normal(4, 3), np.array([3, 0])
    found = apply(MLP(Held(Discrete(4)), (), 3), {"params": {"layer_0": {"kernel": kernel}}}, index)
    np.testing.assert_allclose(found, np.eye(4)[index] @ kernel, atol=1e-6)


def test_standardize_uses_the_statistics_of_every_training_batch():
    layer, batches = layers.Standardize(), normal(4, 8, 2) * [1, 50] + np.arange(4)[:, None, None]
    variables = layer.init(KEY, batches[0])
    for batch in batches:
        _, variables = train(layer, variables, batch)
    rows = batches.reshape(-1, 2)
    np.testing.assert_allclose(apply(layer, variables, rows), (rows - rows.mean(axis=0)) / rows.std(axis=0), atol=1e-5)


def test_batch_norm_trains_on_the_batch_and_acts_on_running_statistics():
    network, x = MLP(Held(Box(-9, 9, (2,))), (3,), 1, "batch"), normal(8, 2)
    variables = jax.device_get(jax.jit(lambda: network.init(KEY, x))())
    first, second = variables["params"]["layer_0"], variables["params"]["layer_1"]
    hidden = x @ first["kernel"] + first["bias"]

    def output(mean, var):
        return np.maximum((hidden - mean) / np.sqrt(var + 1e-5), 0) @ second["kernel"] + second["bias"]

    found, statistics = jax.device_get(train(network, variables, x))
    running = {"mean": 0.01 * hidden.mean(axis=0), "var": 0.99 + 0.01 * hidden.var(axis=0)}
    np.testing.assert_allclose(found, output(hidden.mean(axis=0), hidden.var(axis=0)), atol=1e-4)
    chex.assert_trees_all_close(statistics["batch_stats"]["norm_1"], running, atol=1e-6)
    np.testing.assert_allclose(apply(network, variables | statistics, x), output(**running), atol=1e-5)


def test_a_strided_convolution_equals_the_library_one():
    image, kernel, bias = normal(2, 12, 16, 3), normal(8, 8, 3, 16), normal(16)
    in_blocks = kernel.reshape(2, 4, 2, 4, 3, 16).transpose(0, 2, 1, 3, 4, 5).reshape(-1, 16)
    found = apply(layers.Convolution((4,)), {"params": {"Dense_0": {"kernel": in_blocks, "bias": bias}}}, image)
    plain = jax.lax.conv_general_dilated(image, kernel, (4, 4), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC"))
    np.testing.assert_allclose(found, np.maximum(np.asarray(plain) + bias, 0).reshape(2, -1), atol=1e-4)


@pytest.mark.parametrize(
    ("space", "arrange"),
    [
        (Box(0, 255, (84, 84, 4), np.uint8), lambda x: x),
        (Box(0, 255, (4, 84, 84)), lambda x: x.transpose(2, 0, 1)),
        (Box(0, 255, (2, 84, 84, 2), np.int32), lambda x: x.reshape(84, 84, 2, 2).transpose(2, 0, 1, 3)),
    ],
    ids=["bytes", "channels first", "stacked"],
)
def test_an_image_is_scaled_and_convolved_however_it_is_laid_out(space, arrange):
    image, plain = np.random.default_rng(0).integers(256, size=(84, 84, 4)), MLP(Held(Box(0, 1, (84, 84, 4))), (), 2)
    variables = jax.jit(plain.init)(KEY, image / 255)
    assert variables["params"]["layer_0"]["kernel"].shape == (9 * 9 * 32, 2)
    found = apply(MLP(Held(space), (), 2), variables, arrange(image))
    np.testing.assert_allclose(found, apply(plain, variables, image / 255), atol=1e-5)


def test_each_image_of_a_compound_observation_has_its_own_convolution():
    space = {"grey": Box(0, 255, (5, 6), np.uint8), "table": Box(-1, 1, (5, 6)), "views": (Box(0, 1, (4, 4, 2), bool),)}
    shapes = jax.eval_shape(lambda: networks.Model(MLP(Held(space), (), 2), space).init(KEY, 2))["params"]
    assert [shapes[f"convolution_{index}"]["Dense_0"]["kernel"].shape for index in (0, 2)] == [(9, 16), (18, 16)]
    assert shapes["layer_0"]["kernel"].shape == (3 * 4 * 16 + 30 + 2 * 2 * 16, 2)
