import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from probes import HYBRID, KEY, UNEVEN, Bandit, trained

from jaxrl import DDPG, DQN, MADDPG, Discrete, Experiment, Gaussian, HybridDDPG, JaxrlError, TabularQ, envs

QUICK = {"hidden": (32,), "critic_learning_rate": 0.01, "noise": Gaussian(sigma=0.4, final_share=1)}


def learned_action(env, agent):
    state, _ = trained(Experiment(env=env, agent=agent, steps=3_000, warmup_steps=300, batch_size=16))
    return jax.device_get(jax.jit(agent.act)(state.agent, env.observe(0)))


def nearness(action):
    return -jnp.sum(((action - jnp.array([1.7, -24])) / jnp.array([0.5, 10])) ** 2)


def test_tabular_q_converges_to_the_optimal_values():
    env = envs.GridWorld(size=(3, 4), obstacles=[(1, 1)], observation="one-hot")
    agent = TabularQ(gamma=0.9, learning_rate=0.5, epsilon_end=1)
    table = trained(Experiment(env=env, agent=agent, steps=4_000))[0].agent.params["table"]
    np.testing.assert_allclose(np.reshape(table, (3, 4, 4)), np.nan_to_num(env.optimal_q(0.9)), atol=1e-4)


def test_ddpg_finds_an_optimum_inside_uneven_bounds():
    action = learned_action(Bandit(actions=UNEVEN, payoff=nearness), DDPG(**QUICK))
    assert (np.abs(action - [1.7, -24]) < [0.1, 2]).all()


def test_hybrid_ddpg_finds_the_best_choice_and_its_parameters():
    env = Bandit(actions=HYBRID, payoff=lambda action: (action.discrete == 2) + nearness(action.continuous))
    choice, parameters = learned_action(env, HybridDDPG(**QUICK))
    assert choice == 2
    assert (np.abs(parameters - [1.7, -24]) < [0.1, 2]).all()


def test_maddpg_agents_coordinate_on_the_best_pair():
    table = np.float32([[0.3, 0, 0], [0, 0, 1], [0, 0.3, 0]])
    env = Bandit(actions=(Discrete(3),) * 2, payoff=lambda pair: jnp.full(2, jnp.asarray(table)[pair]))
    assert learned_action(env, MADDPG(**QUICK)) == (1, 2)


class Table(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, obs):
        return nn.Embed(1, self.outputs)(obs)


def test_a_users_own_network_and_optimizer_learn_in_the_loop():
    agent = DQN(network=Table(2), optimizer=lambda rate: optax.sgd(rate, momentum=0.5), learning_rate=0.1)
    state, _ = trained(Experiment(env=Bandit(payoff=lambda action: 3 * action - 1), agent=agent, steps=300))
    np.testing.assert_allclose(state.agent.params["params"]["Embed_0"]["embedding"], [[-1, 2]], atol=1e-3)


def test_a_users_network_of_the_wrong_width_is_refused():
    with pytest.raises(JaxrlError, match=r"Table must return shape \(1, 2\)"):
        jax.eval_shape(DQN(network=Table(5)).init, KEY, Discrete(1), Discrete(2))
