"""Variants are subclasses that change one method. Each test fails if the change is ignored."""

import inspect
from pathlib import Path

import jax
import numpy as np
import optax
import pytest
from probes import UNEVEN, Counter, trained
from scipy import special
from test_maddpg import BATCH, differing_agents, random_state
from test_updates import RATES, ROWS, SMALL, assert_close, critics, descended, mlp, problem, target_of, update

import jaxrl
from jaxrl.config.importing import imported

EXAMPLE = Path(__file__).parents[2] / "examples" / "variants.py"
Munchausen, HuberSAC, MATD3 = (imported(f"{EXAMPLE}:{name}") for name in ("Munchausen", "HuberSAC", "MATD3"))


@pytest.mark.parametrize("variant", [Munchausen, HuberSAC, MATD3])
def test_a_variant_is_short_and_uses_public_names(variant):
    source = inspect.getsource(variant)
    assert len(source.splitlines()) <= 20 and "._" not in source


def test_munchausen_regresses_on_the_papers_target():
    agent = Munchausen(**SMALL, entropy_weight=0.5)
    state, batch = problem(agent, jaxrl.Discrete(3))
    q, next_q = (mlp(state.target_params, obs) for obs in (batch.obs, batch.next_obs))
    log_policy, next_log_policy = (special.log_softmax(each / 0.5, axis=1) for each in (q, next_q))
    soft_value = np.sum(np.exp(next_log_policy) * (next_q - 0.5 * next_log_policy), axis=1)
    target = 0.9 * np.clip(0.5 * log_policy[range(ROWS), batch.action], -1, 0) + target_of(batch, soft_value)
    assert_close(
        update(agent, state, batch, 0)[1].td_error, target - mlp(state.params, batch.obs)[range(ROWS), batch.action]
    )


def test_the_huber_critics_descend_the_huber_loss():
    agent = HuberSAC(**SMALL, **RATES)
    state, batch = problem(agent, UNEVEN)
    unit = 2 * (batch.action - UNEVEN.low) / (UNEVEN.high - UNEVEN.low) - 1
    new, info = update(agent, state, batch, 0)
    target = np.asarray(info.td_error) + critics(state.params["critic"], batch.obs, unit)[0]

    def loss(stacked):
        return np.mean(batch.weight * special.huber(1, target - critics(stacked, batch.obs, unit)), axis=1).sum()

    assert np.abs(info.td_error).max() > 1
    assert_close(new.params["critic"], descended(loss, state.params["critic"], 0.1))


def test_matd3_has_two_critics_and_a_slower_actor_and_smooths_its_targets():
    agent = MATD3(hidden=(6,), optimizer=optax.sgd)
    state = random_state(agent)
    assert state.params[0]["critic"]["params"]["layer_0"]["bias"].shape == (2, 2, 6)
    (waiting, noisy), (moving, _) = (update(agent, state, BATCH, count) for count in (0, 1))
    assert differing_agents(waiting.params[0]["actor"], state.params[0]["actor"]) == [False, False]
    assert differing_agents(moving.params[0]["actor"], state.params[0]["actor"]) == [True, True]
    assert (noisy.td_error != update(agent.replace(target_noise=0), state, BATCH, 0)[1].td_error).any(axis=0).all()


def test_every_agents_target_action_comes_from_the_subclass():
    class Stuck(jaxrl.MADDPG):
        def target_unit(self, key, state, next_obs):
            return 0 * super().target_unit(key, state, next_obs) + 1

    agent = Stuck(hidden=(6,))
    state, highest = random_state(agent), (np.tile(UNEVEN.high, (4, 1)),) * 2
    target = BATCH.reward + agent.gamma * agent.q_values(state.targets, BATCH.next_obs, highest)
    expected = target - agent.q_values(state, BATCH.obs, BATCH.action)
    np.testing.assert_allclose(update(agent, state, BATCH, 0)[1].td_error, expected, atol=1e-5)


def test_maddpg_uses_a_subclasses_actor_loss():
    class Content(jaxrl.MADDPG):
        def actor_loss(self, key, state, obs, output):
            return 0 * output.sum(), {}

    agent = Content(hidden=(6,), optimizer=optax.sgd)
    state = random_state(agent)
    (new,) = update(agent, state, BATCH, 0)[0].params
    assert differing_agents(new["actor"], state.params[0]["actor"]) == [False, False]
    assert differing_agents(new["critic"], state.params[0]["critic"]) == [True, True]


def test_a_subclasses_check_sees_only_real_numbers():
    seen = []

    class Careful(jaxrl.DQN):
        alpha: float = 0.5

        def check(self):
            seen.append(self.alpha)
            if self.alpha > self.gamma:
                raise jaxrl.JaxrlError("alpha is above gamma")

    trained(jaxrl.Experiment(Counter(), Careful(hidden=()), 20, batch_size=2))
    assert seen == [0.5]
    assert jax.vmap(lambda alpha: Careful(alpha=alpha).alpha)(np.float32([1, 2])).tolist() == [1, 2]


def test_a_variant_keeps_tuned_settings_but_for_its_own_defaults():
    assert jaxrl.preset("cartpole", {"agent": Munchausen}).agent.gamma == 0.997
    agent = jaxrl.preset("spread", {"agent": MATD3, "agent.tau": 0.5}).agent
    assert (agent.gamma, agent.policy_delay, agent.tau) == (0.85, 2, 0.5)
    assert jaxrl.preset("pendulum", {"agent": HuberSAC}).agent == HuberSAC()  # the preset tuned DDPG
