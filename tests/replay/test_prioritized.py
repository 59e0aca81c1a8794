import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, Bandit, trained

from jaxrl import DQN, Discrete, Experiment, PrioritizedReplay, Transition

pytestmark = pytest.mark.usefixtures("strict_ranks")


def add_rows(replay, state):
    zeros = jnp.zeros(state.num_envs, jnp.int32)
    return replay.add(state, Transition(zeros, zeros, zeros, zeros, zeros, zeros))


def holding(replay, rows):
    return add_rows(replay, replay.init(Discrete(1), Discrete(1), rows))


@jax.jit
def sample_after(replay, errors):
    state = replay.update_priorities(holding(replay, 4), jnp.arange(4), errors)
    return replay.sample(KEY, state, 20_000)


def test_rows_are_drawn_in_proportion_to_their_priorities():
    _, rows = sample_after(PrioritizedReplay(capacity=100, alpha=0.5, floor=1), np.float32([0, -3, 8, 15]))
    np.testing.assert_allclose(np.bincount(rows) / len(rows), [0.1, 0.2, 0.3, 0.4], atol=0.01)


@pytest.mark.parametrize(("beta_steps", "beta"), [(10**9, 0.4), (8, 0.7), (2, 1.0)])
def test_weights_undo_the_bias_as_beta_rises(beta_steps, beta):
    replay = PrioritizedReplay(capacity=100, alpha=0.5, floor=1, beta=0.4, beta_steps=beta_steps)
    batch, rows = sample_after(replay, np.float32([0, -3, 8, 15]))
    np.testing.assert_allclose(batch.weight, (np.asarray(rows) + 1.0) ** -beta, rtol=1e-5)


def test_diverged_errors_still_give_written_rows_and_finite_weights():
    batch, rows = sample_after(PrioritizedReplay(capacity=100), np.float32([np.nan, np.inf, 1, 0]))
    assert np.max(rows) < 4
    assert np.isfinite(batch.weight).all()


def test_new_rows_get_the_highest_priority_so_far():
    replay = PrioritizedReplay(capacity=5, alpha=1, floor=1)

    @jax.jit
    def priorities():
        state = replay.update_priorities(holding(replay, 2), jnp.arange(2), jnp.array([6.0, 2.0]))
        return add_rows(replay, state).priorities.tree[-1]

    np.testing.assert_allclose(np.ravel(priorities())[:5], [7, 3, 7, 7, 0])


def test_after_many_priority_changes_the_total_is_right_and_no_empty_row_is_drawn():
    replay, written = PrioritizedReplay(capacity=5_000, alpha=1), 1_100

    def change(state, key):
        draw_key, error_key = jax.random.split(key)
        rows = replay.sample(draw_key, state, 100).rows
        errors = 10 ** jax.random.uniform(error_key, (100,), minval=-4, maxval=4)
        return replay.update_priorities(state, rows, errors), (rows, errors)

    run = jax.jit(lambda: jax.lax.scan(change, holding(replay, written), jax.random.split(KEY, 1_000)))
    state, (rows, errors) = jax.device_get(run())

    assert rows.max() < written
    expected = np.ones(written)
    for drawn, error in zip(rows, errors, strict=True):
        expected[drawn] = 0
        np.maximum.at(expected, drawn, error + replay.floor)
    np.testing.assert_allclose(state.priorities.tree[-1].ravel()[:written], expected, rtol=1e-5)
    np.testing.assert_allclose([level.sum() for level in state.priorities.tree], expected.sum(), rtol=1e-5)


def test_dqn_learns_from_a_prioritized_replay_and_the_loop_keeps_its_tree_whole():
    env = Bandit(actions=Discrete(3), payoff=lambda action: jnp.array([0.2, 1.0, -0.5])[action])
    agent = DQN(hidden=(16,), learning_rate=3e-3)
    experiment = Experiment(env=env, agent=agent, replay=PrioritizedReplay(), steps=1_500, batch_size=16)
    states, _ = jax.device_get(jax.vmap(trained, (None, 0))(experiment, jax.random.split(KEY, 3)))

    for run in range(3):
        state = jax.tree.map(operator.itemgetter(run), states)
        np.testing.assert_allclose(jax.jit(DQN.q_values)(agent, state.agent, 0), [0.2, 1.0, -0.5], atol=0.02)
        tree = state.replay.priorities.tree
        assert np.flatnonzero(tree[-1]).tolist() == list(range(1_500))
        assert np.median(tree[-1].ravel()[:1_500]) < 0.2
        np.testing.assert_allclose([level.sum() for level in tree], tree[-1].sum(), rtol=1e-5)
