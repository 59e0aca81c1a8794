"""Several calls on one folder."""

import multiprocessing
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import jax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quick import MAZE, bits, interrupted, seeds_trained, train

import jaxrl
from jaxrl.store.claims import Claims
from jaxrl.store.folder import Folder

GAMMAS = [0.7, 0.8, 0.9]
LAUNCHERS = [
    {f"SLURM_ARRAY_TASK_{name}": value for name, value in {"ID": 5, "MIN": 0, "MAX": 7, "COUNT": 8}.items()},
    {"SLURM_PROCID": 0, "SLURM_STEP_NUM_TASKS": 4},
    {"OMPI_COMM_WORLD_RANK": 2, "OMPI_COMM_WORLD_SIZE": 3},
]


@pytest.mark.parametrize("variables", LAUNCHERS)
def test_a_launchers_task_with_a_folder_to_itself_trains_everything(variables, monkeypatch, tmp_path):
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    assert seeds_trained(MAZE, 4, out=tmp_path) == [0, 1, 2, 3]


def test_a_call_passes_over_a_neighbours_tile_and_takes_it_when_the_neighbour_dies(tmp_path):
    interrupted(1, MAZE, 6, out=tmp_path)
    trained, others_done = [], threading.Event()

    def note(tile):
        trained.extend(tile.seeds)
        if len(trained) == 4:
            others_done.set()

    with ThreadPoolExecutor() as pool:
        with Claims(Folder(tmp_path)).claim("0-1-00000000", [(0, 1), (0, 2)]) as is_ours:
            call = pool.submit(train, MAZE, 6, out=tmp_path, callback=note)
            assert is_ours and others_done.wait(120)
            assert sorted(trained) == [0, 3, 4, 5] and not call.done()
        assert bits(call.result()) == bits(train(MAZE, 6))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((4, GAMMAS), (4, GAMMAS[::-1])),
        ((3, GAMMAS), (5, GAMMAS)),
        ((5, GAMMAS), (3, GAMMAS)),
        ((2, [0.8]), (2, GAMMAS)),
    ],
)
def test_shards_that_were_asked_for_different_runs_leave_none_untrained(first, second, tmp_path):
    for rank, (seeds, gammas) in enumerate([first, second]):
        train(MAZE, seeds, sweep={"agent.gamma": gammas}, out=tmp_path, shard=(rank, 2))
    assert not jaxrl.load(tmp_path).missing


def call(out, seeds, gammas, at_chunk, shard):
    interrupted(at_chunk, MAZE, seeds, sweep={"agent.gamma": gammas}, out=out, shard=shard, progress=False)


CALLS = st.tuples(
    st.lists(st.integers(0, 4), min_size=1, unique=True),
    st.lists(st.sampled_from(GAMMAS), min_size=1, unique=True),
    st.none() | st.integers(1, 40),
    st.sampled_from([None, None, "0/2", "1/2"]),
)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="a second process would share the GPU")
def test_any_history_of_a_folder_ends_with_the_runs_of_one_unbroken_call(tmp_path_factory):
    whole = {"seeds": 5, "sweep": {"agent.gamma": GAMMAS}}
    unbroken = bits(train(MAZE, **whole))

    @settings(max_examples=12)
    @given(st.lists(st.lists(CALLS, min_size=1, max_size=2), min_size=1, max_size=4))
    def check(rounds):
        out = tmp_path_factory.mktemp("shared")
        for together in rounds:
            for job in [processes.submit(call, out, *each) for each in together]:
                job.result()
        assert bits(train(MAZE, **whole, out=out)) == unbroken
        records = Folder(out).read_records([]).values()
        assert sum(len(record.columns.runs) for record in records) == 15  # none was trained twice
        assert not list(out.glob("checkpoints/*"))

    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as processes:
        check()
