import errno
import json
import os
import shutil
from pathlib import Path

import numpy as np
import optax
import pytest
from quick import MAZE, bits, train

import jaxrl
from jaxrl import JaxrlError
from jaxrl.runner import workers
from jaxrl.runner.tile_run import TileRun


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    return out, train(MAZE, 4, out=out)


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run")


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def seeds_trained(experiment, seeds, **options):
    trained = []
    train(experiment, seeds, callback=lambda tile: trained.extend(tile.seeds), **options)
    return sorted(trained)


def test_a_folder_loads_whole(finished):
    out, results = finished
    loaded, manifest = jaxrl.load(out), json.loads((out / "run.json").read_text())
    assert bits(loaded) == bits(results)
    assert loaded.experiment == MAZE
    assert manifest["format"] == 2
    assert {"jax", "jaxrl", "device"} <= manifest["trained_with"][0].keys()
    assert json.loads((out / "summary.json").read_text())["arms"][0]["iqm"]["value"] == pytest.approx(0.97)
    assert (out / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_of_format_1_still_opens():
    results = jaxrl.load(Path(__file__).with_name("format-1"))
    assert [each["agent.gamma"] for each in results.settings] == [0.8, 0.8, 0.9, 0.9]
    assert results.where({"agent.gamma": 0.9}).experiment == MAZE
    np.testing.assert_allclose(results.final_returns, 0.97, rtol=1e-6)
    assert results.metrics["loss"].shape == (4, 12)
    assert [results.policy(3, which)(np.array([0.5, 1.0])) for which in ("last", "best")] == [1, 1]


def test_only_new_seeds_and_arms_are_trained(folder, tmp_path):
    assert seeds_trained(MAZE, 4, out=folder) == []
    assert seeds_trained(MAZE, 7, out=folder) == [4, 5, 6]
    assert bits(jaxrl.load(folder)) == bits(train(MAZE, 7))
    train({"a": MAZE}, 2, out=tmp_path / "arms")
    assert seeds_trained({"b": MAZE.override({"agent.tau": 0.5}), "a": MAZE}, 2, out=tmp_path / "arms") == [0, 1]
    assert len(jaxrl.load(tmp_path / "arms")) == 4


@pytest.mark.parametrize(
    ("experiment", "options", "message"),
    [
        (MAZE.override({"agent.gamma": 0.8}), {}, r"agent.gamma was 0.9, now 0.8.*init"),
        ({"named": MAZE}, {}, "other names"),
        (MAZE, {"tile": 4}, "started with tile=2"),
    ],
)
def test_another_experiment_never_changes_a_folder(folder, experiment, options, message):
    before = files_of(folder)
    with pytest.raises(JaxrlError, match=message):
        train(experiment, 4, out=folder, **options)
    assert files_of(folder) == before


def test_someone_elses_files_are_not_overwritten(tmp_path):
    (tmp_path / "summary.json").write_text("mine")
    with pytest.raises(JaxrlError, match="not a run folder"):
        train(MAZE, out=tmp_path)
    assert files_of(tmp_path) == {tmp_path / "summary.json": b"mine"}


def test_a_run_that_breaks_off_resumes_from_its_checkpoint_with_the_same_bits(finished, tmp_path, monkeypatch):
    train_chunk, starts = TileRun.train_chunk, []

    def break_off_once(run):
        starts.append(run.step)
        if len(starts) == 20:
            raise KeyboardInterrupt
        train_chunk(run)

    monkeypatch.setattr(workers, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(workers, "_CHECKPOINT_SHARE", 1e9)
    monkeypatch.setattr(TileRun, "train_chunk", break_off_once)
    with pytest.raises(KeyboardInterrupt, match="repeat this to resume"):
        train(MAZE, 4, out=tmp_path, workers=1)
    partial = jaxrl.load(tmp_path)
    assert (len(partial), partial.missing) == (2, [({}, 2), ({}, 3)])
    assert "2 more runs are not finished" in str(partial.summary())
    assert bits(train(MAZE, 4, out=tmp_path)) == bits(finished[1])
    assert starts[20:] == [700, 800, 900, 1000, 1100]
    assert not list(tmp_path.glob("checkpoints/*"))


def test_shards_of_any_split_add_up_to_the_whole(tmp_path):
    assert seeds_trained(MAZE, 8, out=tmp_path, shard="1/3") == [2, 3]
    assert seeds_trained(MAZE, 8, out=tmp_path, shard=(1, 2)) == [6, 7]
    assert seeds_trained(MAZE, 8, out=tmp_path, shard="0/2") == [0, 1, 4, 5]
    assert bits(jaxrl.load(tmp_path)) == bits(train(MAZE, 8))


@pytest.mark.parametrize("pattern", ["run.json", "tiles/0-0-*.npz"])
def test_a_truncated_file_is_named(folder, pattern):
    (path,) = folder.glob(pattern)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(JaxrlError, match=f"{path.name} is damaged"):
        jaxrl.load(folder)


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "run.json").write_text('{"format": 3}')
    with pytest.raises(JaxrlError, match=r"format 3.*upgrade"):
        jaxrl.load(folder)


def test_a_full_disk_leaves_finished_work_intact(folder, finished, monkeypatch):
    def fill_up(*args, **kwargs):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(np, "savez", fill_up)
    with pytest.raises(JaxrlError, match="No space left"):
        train(MAZE, 6, out=folder)
    assert bits(jaxrl.load(folder)) == bits(finished[1])
    assert not list(folder.rglob("*.tmp"))


def test_an_unwritable_folder_is_noticed_before_training(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(JaxrlError, match="cannot write"):
        train(MAZE, out=tmp_path / "file" / "run", callback=pytest.fail)


def test_loading_runs_no_stored_code(folder):
    np.savez(folder / "tiles" / "pickled.npz", runs=np.array([print], object))
    with pytest.raises(JaxrlError, match="damaged"):
        jaxrl.load(folder)


def test_policies_with_the_users_own_parts_need_the_same_experiment_again(tmp_path):
    own = MAZE.override({"agent.optimizer": lambda rate: optax.sgd(rate, momentum=0.5)})
    results = train(own, 2, out=tmp_path)
    np.testing.assert_array_equal(jaxrl.load(tmp_path).returns, results.returns)
    with pytest.raises(JaxrlError, match="pass it again"):
        jaxrl.load(tmp_path).policy(0)
    with pytest.raises(JaxrlError, match="not the experiment"):
        jaxrl.load(tmp_path, MAZE.override({"agent.optimizer": lambda rate: optax.sgd(rate, momentum=0.9)}))
    assert jaxrl.load(tmp_path, own).policy(1)(np.zeros(2)) == results.policy(1)(np.zeros(2))


def test_named_arms_may_be_added_one_call_at_a_time(tmp_path):
    train({"first": MAZE}, 2, out=tmp_path)
    train({"second": MAZE.override({"agent.gamma": 0.5})}, 2, out=tmp_path)
    assert [arm.arm.label for arm in jaxrl.load(tmp_path).by_arm()] == ["first", "second"]
    with pytest.raises(JaxrlError, match=r"agent.gamma was 0.5, now 0.9"):
        train({"second": MAZE}, 2, out=tmp_path)
