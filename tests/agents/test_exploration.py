import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import HYBRID, KEY, UNEVEN, largest_correlation
from scipy.special import softmax

from jaxrl import DDPG, MADDPG, SAC, Box, Discrete, Gaussian, HybridDDPG, OrnsteinUhlenbeck, TabularQ
from jaxrl.agents import unit_actions
from jaxrl.core import spaces

pytestmark = pytest.mark.usefixtures("strict_ranks")

DRAWS, OBS = 4_000, Box(0, 1, (1,))


@jax.jit(static_argnums=(1, 2))
def explored(agent, observation_space, action_space, step=0):
    """Actions as [draw, environment], from weights of 0: the middle of each range, and the first choice."""
    state = jax.tree.map(lambda x: jnp.zeros(x.shape), jax.eval_shape(agent.init, KEY, observation_space, action_space))
    obs = spaces.zeros(observation_space, (2,))
    return jax.vmap(lambda key: agent.explore(key, state, obs, step)[0])(jax.random.split(KEY, DRAWS))


@pytest.mark.parametrize(("step", "share"), [(0, 1.0), (50, 0.75), (900, 0.5)])
def test_gaussian_noise_scales_with_each_range_and_decays(step, share):
    agent = DDPG(hidden=(), noise=Gaussian(sigma=0.1, final_share=0.5, decay_steps=100))
    actions = np.asarray(explored(agent, OBS, UNEVEN, step))
    np.testing.assert_allclose(actions.mean(axis=(0, 1)), [1.5, -20], rtol=0.003)
    np.testing.assert_allclose(actions.std(axis=(0, 1)), np.array([0.05, 1.0]) * share, rtol=0.04)


def test_large_noise_reaches_each_bound_and_never_passes_it():
    actions = np.asarray(explored(DDPG(hidden=(), noise=Gaussian(sigma=3)), OBS, UNEVEN, 0))
    np.testing.assert_array_equal([actions.min(axis=(0, 1)), actions.max(axis=(0, 1))], [UNEVEN.low, UNEVEN.high])


@pytest.mark.parametrize(
    ("agent", "observation_space", "action_space"),
    [
        (DDPG(hidden=()), OBS, UNEVEN),
        (DDPG(hidden=(), noise=OrnsteinUhlenbeck()), OBS, UNEVEN),
        (SAC(hidden=()), OBS, UNEVEN),
        (MADDPG(hidden=()), (OBS,) * 3, (UNEVEN, UNEVEN, HYBRID)),
    ],
    ids=["gaussian", "ou", "sac", "maddpg"],
)
def test_noise_is_not_shared_by_dimensions_environments_or_agents(agent, observation_space, action_space):
    parts = jax.tree.leaves(jax.device_get(explored(agent, observation_space, action_space, 0)))
    assert largest_correlation(np.hstack([part.reshape(DRAWS, -1) for part in parts])) < 0.07


@pytest.mark.parametrize(("step", "epsilon"), [(0, 1.0), (50, 0.6), (900, 0.2)])
def test_epsilon_falls_linearly_and_random_actions_are_even(step, epsilon):
    agent = TabularQ(epsilon_end=0.2, epsilon_decay_steps=100)
    actions = np.asarray(explored(agent, Discrete(1), Discrete(4), step))
    expected = epsilon / 4 + (1 - epsilon) * np.eye(4)[0]
    np.testing.assert_allclose(np.bincount(actions.ravel()) / actions.size, expected, atol=0.02)
    assert largest_correlation(actions) < 0.07


def test_ornstein_uhlenbeck_noise_has_its_stationary_spread_and_memory():
    noise = OrnsteinUhlenbeck(final_share=1)

    def step(state, key):
        return noise.draw(key, state, (DRAWS,), 0)

    _, path = jax.device_get(jax.lax.scan(step, noise.init((DRAWS,)), jax.random.split(KEY, 50)))
    assert path[0].std() == pytest.approx(0.2, rel=0.04)
    assert path[-1].std() == pytest.approx(0.2 / np.sqrt(1 - 0.85**2), rel=0.04)
    assert np.corrcoef(path[-2], path[-1])[0, 1] == pytest.approx(0.85, abs=0.02)


def test_continuous_noise_leaves_a_hybrid_choice_alone():
    quiet, loud = (explored(HybridDDPG(hidden=(), noise=Gaussian(sigma=s)), OBS, HYBRID, 0) for s in (0, 5))
    np.testing.assert_array_equal(quiet.discrete, loud.discrete)


@pytest.mark.parametrize("temperature", [0.3, 2.0])
def test_sampled_choices_are_one_hot_and_follow_the_softmax(temperature):
    logits = np.float32([1.0, -1.0, 0.3])
    sample = jax.jit(unit_actions.sample, static_argnums=1)
    choices = np.asarray(sample(KEY, Discrete(3), np.tile(logits, (20_000, 1)), temperature))
    assert set(choices.ravel()) == {0, 1}
    np.testing.assert_allclose(choices.mean(axis=0), softmax(logits), atol=0.01)


def test_the_gradient_of_a_choice_is_that_of_the_gumbel_softmax():
    logits = np.float32([1.0, -1.0, 0.3])
    jacobian = jax.jit(jax.jacobian(lambda x: unit_actions.sample(KEY, Discrete(3), x, 2.0)))(logits)
    soft = softmax((logits + np.asarray(jax.random.gumbel(jax.random.fold_in(KEY, 0), (3,)))) / 2)
    np.testing.assert_allclose(jacobian, (np.diag(soft) - np.outer(soft, soft)) / 2, atol=1e-6)
