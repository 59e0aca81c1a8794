"""No agent takes or values an action that the observation's mask rules out."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import HYBRID, KEY, Counter, trained
from test_conformance import experiment_of

import jaxrl
from jaxrl import Discrete, Experiment, JaxrlError, MultiBinary, MultiDiscrete
from jaxrl.core import masks, spaces

pytestmark = pytest.mark.usefixtures("strict_ranks")

QUICK = {"gamma": 0.9, "hidden": (16,), "tau": 0.2, "critic_learning_rate": 0.01}
ROLLOUTS = {"gamma": 0.9, "hidden": (16,), "rollout_steps": 32, "learning_rate": 0.02}
DQN = jaxrl.DQN(gamma=0.9, hidden=(16,), target_period=5, learning_rate=0.01)


class Forbidden(Counter):
    """Each choice pays its option, but 2 is never legal. The time limit comes after two steps, with nothing legal."""

    limit: int = 2
    actions: object = Discrete(3)

    @property
    def action_space(self):
        return self.actions

    @property
    def observation_space(self):
        return self._for_each({"time": Discrete(3), "action_mask": MultiBinary(3 * self._choices)})

    def observe(self, time):
        mask = jnp.tile(jnp.array([True, True, False]), self._choices) & (time < self.limit)
        return self._for_each({"time": time, "action_mask": mask})

    def reset(self, key):
        time, obs = super().reset(key)
        return (time, jnp.zeros(3, jnp.int32)), obs

    def step(self, key, world, action):
        time, outcome = super().step(key, world[0], action)
        choices = jnp.stack(action) if type(self.actions) is tuple else jax.tree.leaves(action)[0]
        return (time, jnp.bincount(choices.ravel(), length=3)), outcome

    def tally(self, world):
        return {"taken": world[1]}

    def pay(self, action):
        if type(self.actions) is tuple:
            return jnp.stack(action).astype(jnp.float32)
        return jnp.mean(jax.tree.leaves(action)[0])

    @property
    def _choices(self):
        return 2 if isinstance(self.actions, MultiDiscrete) else 1

    def _for_each(self, value):
        return (value,) * len(self.actions) if type(self.actions) is tuple else value


class Masking(nn.Module):
    """Masks its own output, as many users' networks do."""

    @nn.compact
    def __call__(self, obs):
        q = nn.Dense(4)(jax.nn.one_hot(obs["time"], 3))
        return jnp.concatenate([q[:, :1], jnp.where(obs["action_mask"], q[:, 1:], -jnp.inf)], axis=1)


CASES = {
    "DQN": (DQN, Discrete(3)),
    "double-dueling-own": (DQN.replace(double=True, dueling=True, network=Masking()), Discrete(3)),
    "multi-discrete": (DQN, MultiDiscrete([3, 3])),
    "TabularQ": (jaxrl.TabularQ(gamma=0.9), Discrete(3)),
    "HybridDDPG": (jaxrl.HybridDDPG(**QUICK), HYBRID),
    "PPO": (jaxrl.PPO(**ROLLOUTS), MultiDiscrete([3, 3])),
    "PQN": (jaxrl.PQN(**ROLLOUTS, epsilon_decay_steps=1_000, q_lambda=0), Discrete(3)),
    "MADDPG": (jaxrl.MADDPG(**QUICK), (Discrete(3),) * 2),
}


@pytest.mark.parametrize("case", CASES)
def test_warm_up_exploration_greed_and_targets_keep_to_the_mask(case):
    agent, actions = CASES[case]
    env = Forbidden(actions=actions)
    state, totals = trained(experiment_of(env, agent, 1_500))
    assert totals.tally["taken"][2] == 0 < totals.tally["taken"][:2].min()
    obs = env.observe(jnp.int32(0))
    action, value = jax.jit(lambda state: (agent.act(state, obs), agent.value(state, obs)))(state.agent)
    assert np.all(jax.tree.leaves(action)[0] == 1) and np.isfinite(value)
    if case != "MADDPG":  # an agent with no legal action may only be waiting for its turn
        assert value == pytest.approx(1.9, abs=0.1)


def test_random_legal_actions_are_uniform():
    obs = {"action_mask": np.tile([0, 1, 1, 0, 1], (6_000, 1))}
    actions = masks.sample(KEY, Discrete(5, start=1), obs, (6_000,))
    np.testing.assert_allclose(np.bincount(actions)[1:] / 6_000, [0, 1 / 3, 1 / 3, 0, 1 / 3], atol=0.02)


@pytest.mark.usefixtures("quick_compiles")
def test_an_exported_policy_keeps_to_the_mask(tmp_path):
    env = Forbidden()
    jaxrl.export_policy(jaxrl.train(Experiment(env, DQN, 20, batch_size=2, evaluations=1)), tmp_path / "policy")
    policy = jax.export.deserialize(bytearray((tmp_path / "policy").read_bytes()))
    only = [spaces.cast(env.observation_space, {"time": 0, "action_mask": row}) for row in np.eye(3)]
    assert [policy.call(obs) for obs in only] == [0, 1, 2]


def test_a_mask_that_does_not_fit_the_actions_is_refused():
    with pytest.raises(JaxrlError, match=r"action_mask needs the shape \(4,\)"):
        Experiment(Forbidden(actions=Discrete(4)), DQN, 100)
