"""Each update against the papers' formulas in float64 NumPy, with gradients by finite differences."""

import chex
import jax
import numpy as np
import optax
import pytest
from probes import KEY, UNEVEN
from scipy import stats

from jaxrl import DDPG, DQN, SAC, TD3, Batch, Box, Discrete
from jaxrl.agents.sac import squashed_sample

pytestmark = pytest.mark.usefixtures("strict_ranks")

ROWS, OBS = 6, Box(-9, 9, (3,))
SMALL = {"hidden": (5,), "gamma": 0.9, "optimizer": optax.sgd}
RATES = {"actor_learning_rate": 0.3, "critic_learning_rate": 0.1, "tau": 0.25}

update = jax.jit(lambda agent, state, batch, count: agent.update(KEY, state, batch, count))


def problem(agent, action_space):
    """A state whose targets differ from its weights, and a batch with every kind of row."""
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: agent.init(KEY, OBS, action_space))
    params, targets = (jax.tree.map(lambda x: rng.normal(0, 0.5, x.shape), shapes.params) for _ in range(2))
    optimizer_state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes.optimizer_state)
    state = shapes._replace(params=params, target_params=targets, optimizer_state=optimizer_state)
    action = rng.uniform(UNEVEN.low, UNEVEN.high, (ROWS, 2)) if action_space == UNEVEN else rng.integers(0, 3, ROWS)
    (obs, next_obs), rows = rng.normal(size=(2, ROWS, 3)), np.arange(ROWS)
    return state, Batch(obs, action, rng.normal(0, 2, ROWS), next_obs, rows == 2, 1 + rows % 3, rng.uniform(size=ROWS))


def mlp(variables, x):
    first, second = variables["params"]["layer_0"], variables["params"]["layer_1"]
    return np.maximum(x @ first["kernel"] + first["bias"], 0) @ second["kernel"] + second["bias"]


def critics(stacked, obs, unit):
    count = len(jax.tree.leaves(stacked)[0])
    return np.array([mlp(jax.tree.map(lambda x, i=i: x[i], stacked), np.c_[obs, unit])[:, 0] for i in range(count)])


def gradient_of(loss, params):
    def slopes(leaf):
        found = np.zeros_like(leaf)
        for index in np.ndindex(leaf.shape):
            for sign in (1, -1):
                leaf[index] += sign * 1e-6
                found[index] += sign * loss(params) / 2e-6
                leaf[index] -= sign * 1e-6
        return found

    return jax.tree.map(slopes, params)


def descended(loss, params, rate):
    return jax.tree.map(lambda x, slope: x - rate * slope, params, gradient_of(loss, params))


def target_of(batch, next_value):
    return batch.reward + ~batch.terminated * 0.9**batch.horizon * next_value


def blend(new, old, tau):
    return jax.tree.map(lambda a, b: tau * a + (1 - tau) * b, new, old)


def assert_close(found, expected):
    chex.assert_trees_all_close(jax.device_get(found), expected, rtol=1e-4, atol=2e-5)


def dqn_reference(agent, state, batch):
    """The errors, and the loss as a function of the weights."""

    def q_of(params, obs):
        out = mlp(params, obs)
        return out[:, :1] + out[:, 1:] - out[:, 1:].mean(axis=1, keepdims=True) if agent.dueling else out

    best = q_of(state.params if agent.double else state.target_params, batch.next_obs).argmax(axis=1)
    target = target_of(batch, q_of(state.target_params, batch.next_obs)[range(ROWS), best])

    def errors(params):
        return target - q_of(params, batch.obs)[range(ROWS), batch.action]

    def loss(params):
        size = np.abs(errors(params))
        return np.mean(batch.weight * (np.where(size < 1, size**2 / 2, size - 0.5) if agent.huber else size**2))

    return errors(state.params), loss


@pytest.mark.parametrize("options", [{}, {"double": True}, {"dueling": True}, {"huber": True}], ids=str)
def test_dqn_update(options):
    agent = DQN(**SMALL, learning_rate=0.1, **options)
    state, batch = problem(agent, Discrete(3))
    errors, loss = dqn_reference(agent, state, batch)
    new, info = update(agent, state, batch, 0)
    assert_close((info.td_error, info.metrics["loss"]), (errors, loss(state.params)))
    assert_close(new.params, descended(loss, state.params, 0.1))


@pytest.mark.parametrize(("count", "tau", "moved"), [(198, 1, 0), (199, 1, 1), (200, 1, 0), (399, 0.25, 0.25)])
def test_dqn_target_moves_by_tau_once_a_period(count, tau, moved):
    agent = DQN(**SMALL, learning_rate=0.1, tau=tau, target_period=200)
    state, batch = problem(agent, Discrete(3))
    new, _ = jax.device_get(update(agent, state, batch, count))
    assert_close(new.target_params, blend(new.params, state.target_params, moved))


def test_dqn_clips_the_gradient_and_decays_the_rate():
    agent = DQN(**SMALL, learning_rate=1, max_gradient_norm=0.1, final_rate_share=0.5, rate_decay_updates=100)
    state, batch = problem(agent, Discrete(3))
    _, loss = dqn_reference(agent, state, batch)
    norm = np.sqrt(sum((slope**2).sum() for slope in jax.tree.leaves(gradient_of(loss, state.params))))
    assert_close(update(agent, state, batch, 50)[0].params, descended(loss, state.params, 0.75 * 0.1 / norm))


def test_first_adam_step_moves_each_weight_by_the_rate():
    agent = DQN(hidden=(5,), gamma=0.9, learning_rate=0.01)
    state, batch = problem(agent, Discrete(3))
    gradient = gradient_of(dqn_reference(agent, state, batch)[1], state.params)
    expected = jax.tree.map(lambda x, slope: x - 0.01 * np.sign(slope.round(7)), state.params, gradient)
    assert_close(update(agent, state, batch, 0)[0].params, expected)


def critic_reference(state, batch, next_value):
    unit = 2 * (batch.action - UNEVEN.low) / (UNEVEN.high - UNEVEN.low) - 1
    target = target_of(batch, next_value)

    def loss(stacked):
        return np.mean(batch.weight * (target - critics(stacked, batch.obs, unit)) ** 2, axis=1).sum()

    return descended(loss, state.params["critic"], 0.1)


def normal_draws():
    """What an update draws for its target and for its actor."""
    return [np.float64(jax.device_get(jax.random.normal(key, (ROWS, 2)))) for key in jax.random.split(KEY)]


@pytest.mark.parametrize(
    ("agent", "count", "actor_moves"),
    [
        (DDPG(**SMALL, **RATES), 0, True),
        (TD3(**SMALL, **RATES, target_noise=0.6), 0, False),
        (TD3(**SMALL, **RATES, target_noise=0.6), 1, True),
    ],
    ids=["ddpg", "td3-waits", "td3-moves"],
)
def test_deterministic_actor_critic_update(agent, count, actor_moves):
    state, batch = problem(agent, UNEVEN)
    next_unit = np.tanh(mlp(state.target_params["actor"], batch.next_obs))
    if isinstance(agent, TD3):
        next_unit = np.clip(next_unit + np.clip(0.6 * normal_draws()[0], -0.5, 0.5), -1, 1)
    critic = critic_reference(state, batch, critics(state.target_params["critic"], batch.next_obs, next_unit).min(0))

    def actor_loss(actor):
        return -critics(critic, batch.obs, np.tanh(mlp(actor, batch.obs)))[0].mean()

    expected = {"critic": critic, "actor": descended(actor_loss, state.params["actor"], 0.3 * actor_moves)}
    new, _ = update(agent, state, batch, count)
    assert_close(new.params, expected)
    assert_close(new.target_params, blend(expected, state.target_params, 0.25 * actor_moves))


def squashed(output, normal):
    mean, deviation = output[:, :2], np.exp(np.clip(output[:, 2:], -20, 2))
    raw = mean + deviation * normal
    return np.tanh(raw), (stats.norm.logpdf(raw, mean, deviation) + 2 * np.log(np.cosh(raw))).sum(axis=1)


def test_sac_update():
    agent = SAC(**SMALL, **RATES, temperature_learning_rate=0.2)
    (state, batch), (next_normal, normal) = problem(agent, UNEVEN), normal_draws()
    log_temperature = state.params["temperature"]["log"]
    unit, log_density = squashed(mlp(state.params["actor"], batch.next_obs), next_normal)
    next_q = critics(state.target_params["critic"], batch.next_obs, unit).min(axis=0)
    critic = critic_reference(state, batch, next_q - np.exp(log_temperature) * log_density)

    def actor_loss(actor):
        unit, log_density = squashed(mlp(actor, batch.obs), normal)
        return np.mean(np.exp(log_temperature) * log_density - critics(critic, batch.obs, unit).min(axis=0))

    entropy = -squashed(mlp(state.params["actor"], batch.obs), normal)[1].mean()
    expected = {
        "critic": critic,
        "actor": descended(actor_loss, state.params["actor"], 0.3),
        "temperature": {"log": log_temperature - 0.2 * (entropy + 2)},
    }
    new, _ = update(agent, state, batch, 0)
    assert_close(new.params, expected)
    assert_close(new.target_params["critic"], blend(critic, state.target_params["critic"], 0.25))


def test_sac_log_density_is_right_even_where_tanh_saturates():
    output = np.random.default_rng(0).normal(size=(ROWS, 4)) * [30, 1, 1, 1]
    normal = jax.device_get(jax.random.normal(KEY, (ROWS, 2)))
    assert_close(jax.jit(squashed_sample)(KEY, output), squashed(output, normal))


@pytest.mark.parametrize(
    "clipping",
    [
        {"optimizer": optax.sgd, "max_gradient_norm": 0.1},
        {"optimizer": lambda rate: optax.chain(optax.clip_by_global_norm(0.1), optax.sgd(rate))},
    ],
)
def test_running_statistics_do_not_count_in_the_gradients_norm(clipping):
    agent = DQN(hidden=(5,), learning_rate=1, normalize_observations=True, **clipping)
    state, (_, batch) = agent.init(KEY, OBS, Discrete(3)), problem(agent, Discrete(3))
    new, _ = update(agent, state, batch._replace(obs=batch.obs * 1e-3), 0)
    assert optax.tree.norm(optax.tree.sub(new.params["params"], state.params["params"])) == pytest.approx(0.1, rel=1e-4)
