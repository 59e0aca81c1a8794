import chex
import jax
import numpy as np
import pytest
from probes import KEY

from jaxrl import Box, Discrete, Replay
from jaxrl.core.randomness import indices_below
from jaxrl.kernels import threefry
from jaxrl.replay.storage import Layout


def test_packing_loses_nothing():
    records = {
        "integer": np.int32([2**24 + 1, 2**31 - 1, -(2**31)]),
        "float": np.float32([[np.nan, 1e-30], [np.inf, -0.0], [1 / 3, 3e38]]),
        "flag": np.array([True, False, True]),
        "bytes": np.arange(244, 256, dtype=np.uint8).reshape(3, 2, 2),
        "mask": np.eye(3, dtype=bool),
    }
    layout = Layout.of({name: rows[0] for name, rows in records.items()})
    unpacked = jax.jit(lambda rows: layout.unpack(layout.pack(rows)))(records)
    chex.assert_trees_all_equal(jax.device_get(unpacked), records, strict=True)


@pytest.mark.parametrize("dtype", [bool, np.uint8])
def test_images_take_one_byte_a_pixel(dtype):
    state = jax.eval_shape(lambda: Replay(capacity=1).init(Box(0, 1, (10, 10, 4), dtype), Discrete(3)))
    assert sum(column.size * column.dtype.itemsize for column in state.columns) <= 2 * 400 + 16


@pytest.mark.parametrize("limit", [1, 3, 2**24 + 3, 2**28])
def test_indices_cover_their_range_evenly_and_stay_inside_it(limit):
    indices = np.asarray(jax.jit(indices_below, static_argnums=1)(KEY, 50_000, limit))
    assert 0 <= indices.min() <= limit // 1_000
    assert limit - 1 - limit // 1_000 <= indices.max() < limit
    # A scaled float32 would leave out most remainders past 2**24.
    upper, classes = indices[indices >= limit // 2] if limit > 16 else indices, min(limit, 16)
    np.testing.assert_allclose(np.bincount(upper % classes) / len(upper), np.full(classes, 1 / classes), atol=0.01)


@pytest.mark.parametrize("limit", [10, 2**24 + 1, 2**28])
def test_the_extreme_random_bits_give_the_first_and_the_last_row(limit, monkeypatch):
    monkeypatch.setattr(threefry, "bits", lambda *_: np.uint32([0, 2**32 - 1]))
    assert indices_below(KEY, 2, limit).tolist() == [0, limit - 1]
