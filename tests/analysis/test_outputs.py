import csv
import re
import subprocess
import sys

import jax
import numpy as np
import pytest
from PIL import Image
from probes import Counter, OneState, Recorder
from quick import MAZE, joined, made_up, train

import jaxrl
from jaxrl.envs import GridWorld, Moving, Pendulum, SpeakerListener, Spread

HOSTILE = ["<script>alert(1)</script>", "=1+1", r"$\notmath{$", "_hidden"]


@pytest.fixture(scope="module")
def results():
    return train(MAZE, 2)


def test_policies_are_scored_on_another_map(results):
    np.testing.assert_allclose(jaxrl.evaluate(results, episodes=3).returns, results.final_returns)
    dearer = jaxrl.evaluate(results, GridWorld(size=3, step_cost=0.1), episodes=3, which="best")
    np.testing.assert_allclose([dearer.returns, dearer.lengths, dearer.terminated], [[0.7] * 2, [4] * 2, [1] * 2], 1e-6)
    with pytest.raises(jaxrl.JaxrlError, match="do not fit"):
        jaxrl.evaluate(results, GridWorld(observation="one-hot"))


def test_the_maze_picture_draws_the_greedy_path(results):
    learned, exact = jaxrl.plot_maze(results).axes[:2]
    for axes in (learned, exact):
        path = axes.lines[0].get_xydata()
        assert (len(path), path[0].tolist(), path[-1].tolist()) == (5, [0, 0], [2, 2])
    assert exact.images[0].get_array()[1, 2] == 1


def test_an_animation_has_a_frame_for_each_step(results, tmp_path):
    assert jaxrl.play(results, tmp_path / "episode.gif") == pytest.approx(0.97)
    with Image.open(tmp_path / "episode.gif") as gif:
        assert gif.n_frames == 5


@pytest.mark.parametrize("env", [Pendulum(), Spread(), SpeakerListener(), Moving()], ids=lambda env: type(env).__name__)
def test_a_drawing_follows_the_world(env):
    first, second = (env.draw_frame(*jax.device_get(jax.jit(env.reset)(jax.random.key(k)))) for k in (0, 1))
    assert first.tobytes() != second.tobytes()


def test_an_exported_policy_runs_without_jaxrl(results, tmp_path):
    jaxrl.export_policy(results, tmp_path / "policy.jax")
    program = (
        "import sys, jax, numpy, pathlib; sys.modules['jaxrl'] = None;"
        "policy = jax.export.deserialize(bytearray(pathlib.Path('policy.jax').read_bytes()));"
        "print(policy.call(numpy.float32([0.5, 1])), policy.call(numpy.float32([1, 0.5])))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path).split() == [b"1", b"3"]


def test_users_names_stay_text_in_the_page_the_plots_and_the_csv(tmp_path):
    arms = joined(*(made_up([[0, 1], [0, 2]], name) for name in HOSTILE))
    jaxrl.report(arms, tmp_path / "page.html", title=HOSTILE[0])
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and "&lt;script&gt;" in page
    assert [text.get_text() for text in arms.plot().axes[0].get_legend().get_texts()] == HOSTILE
    jaxrl.export_csv(arms, tmp_path / "curves.csv")
    rows = csv.DictReader((tmp_path / "curves.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["arm"] for row in rows][::4] == [HOSTILE[0], "'=1+1", *HOSTILE[2:]]


def test_tensorboard_logs_stay_inside_their_folder(tmp_path):
    pytest.importorskip("tensorboardX")
    jaxrl.export_tensorboard(made_up([[0, 1]], "../up"), tmp_path / "logs")
    (log,) = tmp_path.rglob("events*")
    assert re.fullmatch(r"logs/_\._up-\w{8}/seed-0", log.parent.relative_to(tmp_path).as_posix())
    assert log.read_bytes().count(b"return") == 2


def test_each_arm_is_scored_apart():
    arms = train(MAZE, 2, sweep={"env.step_cost": [0.01, 0.1]})
    lines = str(jaxrl.evaluate(arms, episodes=3)).splitlines()
    assert [line.partition(" (")[0] for line in lines] == [
        "env.step_cost=0.01: Return, IQM over 2 runs: 0.97",
        "env.step_cost=0.1: Return, IQM over 2 runs: 0.7",
    ]


def test_an_endless_episode_is_summed_rightly_and_announced():
    class Endless(Counter):
        def pay(self, action):
            return np.float32(0.1)

    experiment = jaxrl.Experiment(Endless(limit=2**30), Recorder(), 10, batch_size=1, evaluations=1, eval_episodes=1)
    results = jaxrl.train(experiment)
    assert results.final_returns == pytest.approx(100_000, rel=3e-5)
    assert "100.0% of the episodes had not ended after 1,000,000 steps" in str(results.summary())


@pytest.mark.usefixtures("quick_compiles")
def test_an_environment_supplies_its_own_criteria_frames_and_pictures(tmp_path):
    class Shown(OneState):
        grade_criteria = (jaxrl.Criterion("hopeful", "expects something", "highest", at_least=0.01),)

        def grade(self, keys, q_values, gamma):
            return {"highest": q_values(self.observe(0)).max()}

        def draw_frame(self, world, obs):
            return np.full((2, 2, 3), 40 * world, np.uint8)

        def draw_results(self, results):
            return {"losses": results.plot(metric="loss")}

    results = jaxrl.train(jaxrl.Experiment(Shown(), jaxrl.TabularQ(), 20, batch_size=1, evaluations=2), out=tmp_path)
    assert re.search("expects something +1 of 1", str(jaxrl.load(tmp_path).summary()))
    assert jaxrl.play(results, tmp_path / "episode.gif") == 5
    jaxrl.report(results, tmp_path / "page.html")
    assert "<h2>Losses</h2>" in (tmp_path / "page.html").read_text()
