from typing import Literal

import jax
import numpy as np
import pytest

from jaxrl import DDPG, DQN, Experiment, JaxrlError, OrnsteinUhlenbeck, envs, setting
from jaxrl.core.component import Component, list_settings


class Part(Component):
    rate: float = setting(0.5, above=0, at_most=2)
    count: int = setting(1, at_least=1)
    widths: tuple[int, ...] = setting((4,), at_least=1)
    mode: Literal["plain", "fancy"] = setting("plain")
    flag: bool = setting(False)
    limit: float | None = setting(None)


EXPERIMENT = Experiment(env=envs.Pendulum(), agent=DDPG(), steps=1_000)


@pytest.mark.parametrize(
    ("name", "given", "kept"),
    [
        ("rate", 1, 1.0),
        ("rate", np.float32(0.25), 0.25),
        ("count", 1e3, 1_000),
        ("count", np.int64(3), 3),
        ("widths", [8, 2.0], (8, 2)),
        ("widths", 8, (8,)),
        ("widths", np.array([8, 2]), (8, 2)),
        ("limit", 2, 2.0),
    ],
)
def test_values_take_their_annotated_form(name, given, kept):
    assert repr(getattr(Part(**{name: given}), name)) == repr(kept)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rate": 0}, "Part.rate must be above 0"),
        ({"rate": 3}, "Part.rate must be at most 2"),
        ({"rate": np.nan}, "finite number"),
        ({"rate": "fast"}, "finite number, not 'fast'"),
        ({"count": 1.5}, "whole number"),
        ({"count": True}, "whole number"),
        ({"widths": (4, 0)}, "at least 1, not 0"),
        ({"flag": "no"}, "true or false"),
        ({"mode": "fance"}, "did you mean 'fancy'"),
        ({"rat": 1}, "did you mean 'rate'"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, message):
    with pytest.raises(JaxrlError, match=message):
        Part(**settings)


def test_only_a_static_setting_traces_again():
    traces = []

    @jax.jit
    def rate_of(part):
        traces.append(part.count)
        return part.rate

    assert [rate_of(part) for part in (Part(rate=1), Part(rate=1.0), Part(rate=2), Part(count=2))] == [1, 1, 2, 0.5]
    assert traces == [1, 2]


def test_a_component_can_be_made_from_a_tracer():
    assert jax.vmap(lambda rate: Part(rate=rate).replace(count=2).rate)(np.float32([1, 2])).tolist() == [1, 2]


def test_a_component_is_frozen():
    with pytest.raises(AttributeError):
        Part().rate = 1


def test_override_follows_dotted_paths_into_new_parts():
    changed = EXPERIMENT.override({"agent.noise.theta": 0.3, "agent.noise": OrnsteinUhlenbeck(), "steps": 500})
    assert changed == Experiment(env=envs.Pendulum(), agent=DDPG(noise=OrnsteinUhlenbeck(theta=0.3)), steps=500)
    assert list_settings(changed)["agent.noise.theta"][0] == 0.3


def test_override_checks_only_the_final_combination():
    assert EXPERIMENT.override({"env": envs.GridWorld(), "agent": DQN()}).agent == DQN()
    with pytest.raises(JaxrlError, match="DQN needs discrete actions"):
        EXPERIMENT.override({"agent": DQN()})


@pytest.mark.parametrize(("path", "meant"), [("agent.gama", "agent.gamma"), ("tau", "agent.tau"), ("steps.x", "steps")])
def test_a_wrong_path_suggests_the_right_one(path, meant):
    with pytest.raises(JaxrlError, match=f"did you mean '{meant}'"):
        EXPERIMENT.override({path: 1})
