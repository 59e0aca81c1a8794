"""The folders in `format-1` were written by the first release. Only an install path in one was changed."""

import json
import shutil
from pathlib import Path

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from quick import MAZE, breaking_off, seeds_trained, train

import jaxrl

GAMMAS = {"agent.gamma": [0.8, 0.9]}


class Net(nn.Module):
    activation: object = nn.relu

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(4)(self.activation(nn.Dense(8)(obs)))


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format-1"), tmp_path / "old")


def test_a_finished_folder_opens_whole(old):
    results = jaxrl.load(old / "finished")
    assert [each["agent.gamma"] for each in results.settings] == [0.8, 0.8, 0.9, 0.9]
    assert results.where({"agent.gamma": 0.9}).experiment == MAZE
    np.testing.assert_allclose(results.final_returns, 0.97, rtol=1e-6)
    assert results.metrics["loss"].shape == (4, 12)
    assert [results.policy(3, which)(np.array([0.5, 1.0])) for which in ("last", "best")] == [1, 1]
    assert results.summary().arms[0].criteria["reaches_goal"].hits == 2


def test_a_finished_folder_takes_more_seeds(old):
    before = jaxrl.load(old / "finished").returns
    assert seeds_trained(MAZE, 3, sweep=GAMMAS, out=old / "finished") == [2, 2]
    assert json.loads((old / "finished" / "run.json").read_text())["format"] == 2
    np.testing.assert_array_equal(jaxrl.load(old / "finished").returns[[0, 1, 3, 4]], before)


@pytest.mark.parametrize("gammas", [[0.8, 0.9], [0.9, 0.8]])
def test_an_unfinished_folder_resumes_from_its_checkpoint(old, gammas):
    assert len(jaxrl.load(old / "unfinished").missing) == 4
    with breaking_off() as starts:
        results = train(MAZE, 3, sweep={"agent.gamma": gammas}, out=old / "unfinished", workers=1)
    assert starts == [*range(700, 1200, 100), *range(0, 1200, 100)]
    np.testing.assert_allclose(results.final_returns, [0.97] * 6, rtol=1e-6)
    np.testing.assert_array_equal(results.tallies["visits"].sum(axis=(1, 2)), 1200)


def test_runs_that_started_from_other_weights_are_known_again(old):
    assert seeds_trained(MAZE, 2, init=train(MAZE, 2), out=old / "continued") == []


def test_own_code_is_taken_on_trust_once_and_checked_from_then_on(old):
    own = MAZE.override({"agent.network": Net(), "agent.optimizer": lambda rate: optax.adam(rate, b1=0.5)})
    assert jaxrl.load(old / "own", own).policy(0)(np.array([0.5, 1.0])) == 1
    with pytest.raises(jaxrl.JaxrlError, match="numbers was"):
        train(own.override({"agent.optimizer": lambda rate: optax.adam(rate, b1=0.6)}), 2, out=old / "own")
    with pytest.warns(UserWarning, match="other versions"):
        assert seeds_trained(own, 2, out=old / "own") == []
    assert seeds_trained(own, 2, out=old / "own") == []
    with pytest.raises(jaxrl.JaxrlError, match="the code of agent DQN has changed"):
        train(own.override({"agent.optimizer": lambda rate: optax.adam(rate, b2=0.5)}), 2, out=old / "own")


class Screen(jaxrl.Environment):
    observation_space = jaxrl.Box(0, 255, (4, 4), np.uint8)
    action_space = jaxrl.Discrete(2)

    def reset(self, key):
        return jnp.int32(0), jnp.full((4, 4), 9, jnp.uint8)

    def step(self, key, world, action):
        return jnp.int32(0), jaxrl.Outcome(self.reset(key)[1], 1.0 * action, jnp.bool_(True), jnp.bool_(False))


@pytest.mark.filterwarnings("ignore:.*other versions")
def test_an_image_that_was_not_convolved_then_keeps_its_network(old):
    experiment = jaxrl.Experiment(Screen(), jaxrl.DQN(hidden=(), learning_rate=0.01), 200, batch_size=4, evaluations=1)
    for results in (jaxrl.load(old / "image", experiment), jaxrl.load(old / "image", using=[Screen])):
        assert results.policy()(np.full((4, 4), 9, np.uint8)) == results.final_returns[0] == 1
    with pytest.raises(jaxrl.JaxrlError, match=r"agent.image_encoder was simple, now auto"):
        jaxrl.train(experiment, out=old / "image")
    assert jaxrl.train(experiment.override({"agent.image_encoder": "simple"}), out=old / "image").trained == 0
