import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from probes import KEY, UNEVEN

from jaxrl import DQN, PPO, TD3, Batch, Box, Discrete, JaxrlError, Transition

OBS = 100 + 5 * np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)
SEEN = Box(-np.inf, np.inf, (3,))


class Usual(nn.Module):
    outputs: int

    @nn.compact
    def __call__(self, obs, action=None, train: bool = False):
        x = nn.BatchNorm(use_running_average=not train, momentum=0.5)(obs.reshape(obs.shape[0], -1))
        x = nn.Dropout(0.5, deterministic=not train)(x if action is None else jnp.concatenate([x, action], axis=1))
        return nn.Dense(self.outputs)(x)


class Echo(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return obs["x"] + 0 * nn.Dense(3)(obs["x"])


def updated(agent, actions, key=KEY, seen=SEEN, obs=OBS):
    @jax.jit
    def update():
        state = agent.init(KEY, seen, actions)
        return agent.update(
            key, state, Batch(obs, actions.sample(KEY, (32,)), jnp.ones(32), obs, jnp.ones(32, bool)), 1
        )

    return update()


@pytest.mark.parametrize(
    ("agent", "actions"),
    [(DQN(network=Usual(2)), Discrete(2)), (TD3(actor_network=Usual(2), critic_network=Usual(1)), UNEVEN)],
    ids=["DQN", "TD3"],
)
def test_batch_norm_and_dropout_work_only_in_training(agent, actions):
    (state, info), (_, other) = (updated(agent, actions, jax.random.key(seed)) for seed in (0, 1))
    means = [leaf for path, leaf in jax.tree.leaves_with_path(state.params) if path[-1].key == "mean"]
    for mean in means:
        np.testing.assert_allclose(mean, np.broadcast_to(OBS.mean(axis=0) / 2, mean.shape), rtol=1e-5)
    assert means and info.metrics["loss"] != other.metrics["loss"]
    np.testing.assert_allclose(agent.act(state, OBS[0]), agent.act(state, OBS.reshape(4, 8, 3))[0, 0], rtol=1e-5)


def test_dropout_that_never_turns_off_is_named():
    agent = DQN(network=nn.Sequential([nn.Dense(2), nn.Dropout(0.5, deterministic=False)]))
    with pytest.raises(JaxrlError, match="a `train` argument"):
        updated(agent, Discrete(2))


def test_a_network_of_ones_own_gets_standardized_observations():
    agent = DQN(network=Echo(), normalize_observations=True, optimizer=optax.sgd)
    state, _ = updated(agent, Discrete(3), seen={"x": SEEN}, obs={"x": OBS})
    np.testing.assert_allclose(agent.q_values(state, {"x": OBS}), (OBS - OBS.mean(axis=0)) / OBS.std(axis=0), atol=1e-4)


@pytest.mark.parametrize("name", ["relu", "tanh", "elu", "gelu", "swish"])
def test_each_activation_is_the_one_of_its_name(name):
    agent, obs = DQN(hidden=(4,), activation=name), OBS / 50 - 2
    state = jax.jit(agent.init)(KEY, SEEN, Discrete(2))
    first, second = state.params["params"].values()
    expected = getattr(jax.nn, name)(obs @ first["kernel"] + first["bias"]) @ second["kernel"] + second["bias"]
    np.testing.assert_allclose(jax.jit(agent.q_values)(state, obs), expected, atol=1e-5)


def test_a_rollout_agent_trains_networks_of_ones_own():
    agent = PPO(actor_network=Usual(2), critic_network=Usual(1), epochs=1, minibatches=1)
    flags, obs = np.zeros((8, 4), bool), OBS.reshape(8, 4, 3)
    rollout = Transition(obs, UNEVEN.sample(KEY, (8, 4)), obs[..., 0], obs, flags, flags)
    state, info = jax.jit(lambda: agent.update(KEY, agent.init(KEY, SEEN, UNEVEN), rollout, 0))()
    for name in ("actor", "critic"):
        np.testing.assert_allclose(
            state.params[name]["batch_stats"]["BatchNorm_0"]["mean"], OBS.mean(axis=0) / 2, rtol=1e-5
        )
    assert np.isfinite(info.metrics["loss"])
