"""No two arms, curves or files take the same name."""

import csv

import flax.linen as nn
import numpy as np
import optax
import pytest
from probes import Counter, Recorder
from quick import MAZE, joined, made_up

import jaxrl
from jaxrl import DQN, Gaussian, OrnsteinUhlenbeck
from jaxrl.envs import Gymnax
from jaxrl.runner.request import Request
from jaxrl.store.arms import labelled


def labels(experiment, path, values):
    return [arm.label.removeprefix(f"{path}=") for arm in labelled(Request.of(experiment, 1, {path: values}).arms)]


def test_a_label_shows_what_differs():
    noises = [Gaussian(0.1), Gaussian(0.3), OrnsteinUhlenbeck()]
    assert labels(jaxrl.preset("pendulum"), "agent.noise", noises) == [
        "Gaussian(sigma=0.1)",
        "Gaussian(sigma=0.3)",
        "OrnsteinUhlenbeck",
    ]
    assert labels(MAZE, "agent", [DQN(), DQN(double=True), DQN(huber=True)])[1:] == [
        "DQN(double=True, huber=False)",
        "DQN(double=False, huber=True)",
    ]
    assert labels(MAZE, "env", [Gymnax("CartPole-v1"), Gymnax("Acrobot-v1")])[1] == "Gymnax(env=Acrobot-v1)"
    assert labels(MAZE, "agent.network", [nn.Dense(4), nn.Dense(4, use_bias=False)])[1] == "Dense(use_bias=False)"


def test_labels_differ_even_for_functions_and_long_values():
    optimizers = [lambda rate: optax.adam(rate, b1=0.5), lambda rate: optax.adam(rate, b2=0.5)]
    assert all(
        name in label for name, label in zip(["b1", "b2"], labels(MAZE, "agent.optimizer", optimizers), strict=True)
    )
    assert len(set(labels(MAZE, "agent.hidden", [(8,) * 30 + (last,) for last in (1, 2)]))) == 2


def test_a_comparison_drops_no_arm():
    assert len(jaxrl.compare(joined(*(made_up([1, 2], "same") for _ in range(3)))).rows) == 2


def test_tensorboard_keeps_arms_apart_and_exporting_again_adds_nothing(tmp_path):
    other = MAZE.override({"agent.gamma": 0.5})
    for _ in range(2):
        jaxrl.export_tensorboard(joined(made_up([[0, 1]], "lr 1/2"), made_up([[0, 1]], "lr 1:2")), tmp_path)
        for experiment in (MAZE, other):
            jaxrl.export_tensorboard(made_up([[0, 1]], "plain", experiment=experiment), tmp_path)
    logs = list(tmp_path.rglob("events*"))
    assert len(logs) == len({log.parent for log in logs}) == 4


@pytest.mark.usefixtures("quick_compiles")
def test_an_agents_metric_never_replaces_ours(tmp_path):
    class Boaster(Recorder):
        def update(self, key, state, batch, update_count):
            state, info = super().update(key, state, batch, update_count)
            return state, info._replace(metrics=dict.fromkeys(["returns", "episodes", "seed", "epsilon"], 123.0))

        def schedules(self, step):
            return {"epsilon": 0.5}

    results = jaxrl.train(jaxrl.Experiment(Counter(), Boaster(), 30, batch_size=1, evaluations=1))
    jaxrl.export_csv(results, tmp_path / "curves.csv")
    (row,) = csv.DictReader((tmp_path / "curves.csv").read_text(encoding="utf-8-sig").splitlines())
    names = [
        "return",
        "episodes",
        "seed",
        "agent_returns",
        "agent_episodes",
        "agent_seed",
        "epsilon",
        "schedule_epsilon",
    ]
    np.testing.assert_array_equal([float(row[name]) for name in names], [3, 10, 0, 123, 123, 123, 123, 0.5])
