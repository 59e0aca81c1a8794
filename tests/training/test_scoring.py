import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, UNEVEN, Bandit, Counter, Recorder

from jaxrl import AgentState, Experiment, TabularQ, envs, evaluation

pytestmark = pytest.mark.usefixtures("strict_ranks")

ROOT = np.uint32([1, 2])
score = jax.jit(evaluation.score)


def untrained(env):
    experiment = Experiment(env=env, agent=Recorder(), steps=100, eval_episodes=4)
    return experiment, experiment.agent.init(KEY, env.observation_space, env.action_space)


def test_an_optimal_policy_is_scored_on_the_true_task():
    env = envs.GridWorld(observation="one-hot", starts="curriculum", closer_bonus=1, distance_cost=0.1)
    experiment = Experiment(env=env, agent=TabularQ(gamma=0.9), steps=100)
    table = np.nan_to_num(env.optimal_q(0.9)).reshape(25, 4)
    found = score(
        experiment, AgentState({"table": table}, None, None, env.observation_space, env.action_space), ROOT, 7
    )
    np.testing.assert_allclose(found[:5], [0.93, 8, 1, 0.4261, 0.4261], atol=1e-4)
    assert np.isnan(found.saturated)


def test_each_episode_is_new_and_counts_once_whatever_their_number():
    class Lottery(Counter):
        def reset(self, key):
            time = -jax.random.randint(key, (), 0, 200)
            return time, self.observe(time)

    experiment, state = untrained(Lottery(limit=1))
    totals = np.array([count * float(score(experiment, state, ROOT, count).returns) for count in range(1, 11)])
    each = np.diff(totals, prepend=0)
    np.testing.assert_allclose(each, each.round().clip(1, 200), atol=1e-3)
    assert len(set(each.round())) >= 8
    assert score(experiment, state, ROOT + 1, 10).returns != pytest.approx(totals[-1] / 10)


def test_a_teams_return_is_the_mean_of_its_agents():
    found = score(*untrained(Bandit(actions=(UNEVEN,) * 2, payoff=lambda _: jnp.array([1, 4]))), ROOT, 3)
    np.testing.assert_allclose([found.returns, *found.agent_returns], [2.5, 1, 4], rtol=1e-6)
