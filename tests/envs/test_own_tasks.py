"""What users' own environments do, rightly or not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import struct
from probes import KEY, Counter, OneState, Recorder, trained

import jaxrl
from jaxrl import Box, Discrete, Experiment, JaxrlError, MultiBinary
from jaxrl.cli import arguments, main
from jaxrl.config import spelling
from jaxrl.envs import FrameStack, GridWorld, Gymnax

pytestmark = pytest.mark.usefixtures("quick_compiles")


def short(env, agent=None):
    return Experiment(env, agent or Recorder(), 30, batch_size=2, evaluations=1, eval_episodes=1)


def showing(space, observe, **settings):
    return type("Odd", (Counter,), {"observation_space": space, "observe": lambda self, time: observe(time)})(
        **settings
    )


MASKED = {"action_mask": Box(-np.inf, 1, (2,))}
FAULTS = [
    (Discrete(3), lambda time: time, r"value outside Discrete\(3\)"),
    ({"x": Box(0, 255, (), np.uint8)}, lambda time: {"x": 1 - time}, r"\['x'\] had a value outside Box"),
    (MASKED, lambda time: {"action_mask": jnp.array([0, -jnp.inf])}, "other than 1 for legal"),
    (MASKED, lambda time: {"action_mask": jnp.ones(2) * (time != 1)}, "no legal action"),
]


@pytest.mark.parametrize(("space", "observe", "cause"), FAULTS, ids=["discrete", "bytes", "additive", "dead end"])
def test_an_observation_that_would_be_learned_wrongly_stops_the_call(space, observe, cause):
    with pytest.raises(JaxrlError, match=f"in Odd, .*{cause}.*seed 7, in training"):
        jaxrl.train(short(showing(space, observe)), [7])
    with pytest.raises(JaxrlError, match=f"{cause}.*at step [123] of a random policy"):
        jaxrl.check_environment(showing(space, observe), 5)


def test_the_observation_after_a_termination_may_be_anything():
    assert jaxrl.check_environment(showing(Discrete(3), lambda time: time, terminates=True), 9).mean_return == 3


def test_a_fault_that_only_the_true_task_has_is_found_in_the_evaluation():
    class Late(Counter):
        observation_space = Discrete(4)

        def observe(self, time):
            return time

        def training_reset(self, key, progress):
            return super().reset(key)

        def reset(self, key):
            return jnp.int32(-1), jnp.int32(-1)

    with pytest.raises(JaxrlError, match="in the evaluation at step 30"):
        jaxrl.train(short(Late()))


def test_a_trial_notes_what_may_not_be_meant():
    notes = " ".join(jaxrl.check_environment(Counter(limit=500), 200).notes)
    assert "left its bounds" in notes and "No episode ended" in notes
    with pytest.raises(JaxrlError, match="observation was not finite"):
        jaxrl.check_environment(showing(Box(0, 1, ()), lambda time: 1 / (time - 2)), 5)


def test_spaces_may_read_float_settings_and_be_swept():
    class Pusher(OneState):
        max_force: float = 2.0

        @property
        def action_space(self):
            return Box(-self.max_force * jnp.ones(1), self.max_force)

        def pay(self, action):
            return jnp.float32(self.action_space.high[0])

    results = jaxrl.train(short(Pusher(), jaxrl.DDPG(hidden=())), sweep={"env.max_force": [2, 3]})
    assert results.final_returns.tolist() == [10, 15]
    assert results.agent_state(1).action_space == Box(-3, 3, (1,))


def test_a_world_may_override_equality():
    class Touchy(struct.PyTreeNode):
        time: jax.Array

    Touchy.__eq__ = Touchy.__ne__ = lambda self, other: jnp.array_equal(self.time, other.time)

    class Wrapped(Counter):
        def reset(self, key):
            time, obs = super().reset(key)
            return Touchy(time), obs

        def step(self, key, world, action):
            time, outcome = super().step(key, world.time, action)
            return Touchy(time), outcome

    assert jaxrl.check_environment(Wrapped(), 6).episodes == 8


def test_measures_become_curves_under_names_that_are_free():
    class Measured(Counter):
        def episode_measures(self, world):
            return {"days": world, "returns": 2.5}

    results = jaxrl.train(short(Measured()))
    assert [results.metrics[name][0, 0] for name in ("days", "train_days", "env_returns")] == [3, 3, 2.5]
    assert results.final_returns == 3


def test_a_stack_holds_the_last_frames_and_the_latest_mask():
    space = {"time": Discrete(9, start=1), "action_mask": MultiBinary(2)}
    env = FrameStack(showing(space, lambda time: {"time": time + 1, "action_mask": jnp.stack([time > 0, True])}), 3)
    assert env.observation_space == space | {"time": jaxrl.MultiDiscrete([9] * 3, 1)}
    world, obs = env.reset(KEY)
    _, outcome = env.step(KEY, env.step(KEY, world, 1)[0], 1)
    assert (obs["time"].tolist(), outcome.obs["time"].tolist()) == ([1, 1, 1], [1, 2, 3])
    assert outcome.obs["action_mask"].tolist() == [True, True]


def test_a_stack_lets_an_agent_remember():
    class Cue(Counter):
        """Shows a side at first, and pays for naming it a step later."""

        observation_space = Discrete(3)

        def reset(self, key):
            side = jax.random.randint(key, (), 0, 2)
            return (jnp.int32(0), side), side

        def step(self, key, world, action):
            time, side = world
            reward = jnp.float32((time == 1) & (action == side))
            return (time + 1, side), jaxrl.Outcome(jnp.int32(2), reward, time == 1, jnp.bool_(False))

    agent = jaxrl.DQN(hidden=(8,), learning_rate=0.01)
    state, _ = trained(Experiment(FrameStack(Cue(), 2), agent, 600, batch_size=8))
    assert agent.act(state.agent, np.array([[0, 2], [1, 2]])).tolist() == [0, 1]


@pytest.mark.parametrize("inner", [GridWorld(size=4), Gymnax("CartPole-v1", {"gravity": 5.0})], ids=["maze", "gymnax"])
def test_a_stack_is_written_as_flags_and_toml(inner, tmp_path):
    experiment = Experiment(FrameStack(inner, 2), jaxrl.DQN(), 100)
    (tmp_path / "stack.toml").write_text(spelling.as_toml(experiment))
    from_flags = arguments.config_of(main._parse(["train", *spelling.as_flags(experiment)])).experiment
    assert jaxrl.read_experiment(tmp_path / "stack.toml") == from_flags == experiment


def test_a_world_may_be_empty():
    class Stateless(OneState):
        def reset(self, key):
            return None, 0

        def step(self, key, world, action):
            return None, jaxrl.Outcome(0, 2.0, True, False)

    assert jaxrl.train(short(Stateless())).final_returns == 2
