"""What the loop stores and reports."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, UNEVEN, Counter, OneState, Recorder, advance, init, stored, trained

from jaxrl import DDPG, DQN, Experiment, OrnsteinUhlenbeck, PrioritizedReplay, Replay, envs, loop

pytestmark = pytest.mark.usefixtures("strict_ranks")

MAZE = Experiment(
    env=envs.GridWorld(size=3, max_steps=6),
    agent=DQN(hidden=(4,), target_period=3, epsilon_decay_steps=50),
    replay=PrioritizedReplay(capacity=40, n_step=2),
    steps=90,
    warmup_steps=12,
    num_envs=3,
    train_every=2,
    batch_size=4,
)


@pytest.mark.parametrize("terminates", [False, True])
def test_the_true_next_observation_is_stored_also_after_the_ring_wraps(terminates):
    env = Counter(terminates=terminates)
    experiment = Experiment(env=env, agent=Recorder(), replay=Replay(capacity=11), steps=40, num_envs=2, batch_size=2)
    state, totals = jax.device_get(trained(experiment))
    rows = stored(state.replay)
    np.testing.assert_array_equal(rows.next_obs, rows.obs + 1)
    assert set(rows.obs[:, 0]) == {0, 1, 2}
    np.testing.assert_array_equal(rows.terminated, (rows.obs[:, 0] == 2) & terminates)
    np.testing.assert_array_equal(rows.truncated, (rows.obs[:, 0] == 2) & (not terminates))
    assert totals.acting == {"episodes": 12, "return": 36, "terminations": 12 * terminates, "rewarding": 40}


@pytest.mark.parametrize("cuts", [(0,), (5,), (12,), (13, 14, 15), (41, 89), range(90)], ids=str)
def test_a_run_cut_anywhere_gives_the_same_bits(cuts):
    state = init(MAZE, KEY)
    whole, _ = advance(MAZE, state, 0, 90)
    for start, stop in zip([0, *cuts], [*cuts, 90], strict=True):
        state, _ = advance(MAZE, state, start, stop)
    chex.assert_trees_all_equal(state, whole)


def test_seeds_differ_in_weights_and_actions_and_so_do_environments():
    states = [advance(MAZE, init(MAZE, jax.random.key(seed)), 0, 39)[0] for seed in range(8)]
    assert len({np.asarray(jax.tree.leaves(state.agent.params)[0]).tobytes() for state in states}) == 8
    assert len({stored(state.replay).action[env:39:3].tobytes() for state in states for env in range(3)}) == 24


def test_shaping_reaches_the_replay_but_not_the_reported_return():
    (plain, plain_totals), (shaped, shaped_totals) = (
        advance(each, init(each, KEY), 0, 12) for each in (MAZE, MAZE.override({"env.wall_penalty": 1}))
    )
    rows, shaped_rows = (jax.tree.map(lambda x: x[:12], stored(state.replay)) for state in (plain, shaped))
    blocked = (rows.obs == rows.next_obs).all(axis=1)
    assert blocked.any()
    np.testing.assert_allclose(shaped_rows.reward, rows.reward - blocked)
    chex.assert_trees_all_equal(plain.episodes.earned, shaped.episodes.earned)
    chex.assert_trees_all_equal(plain_totals.acting, shaped_totals.acting)


def test_persistent_noise_starts_again_with_each_episode():
    agent = DDPG(hidden=(), noise=OrnsteinUhlenbeck())
    experiment = Experiment(
        env=OneState(actions=UNEVEN), agent=agent, steps=20, warmup_steps=0, num_envs=2, batch_size=2
    )
    first = init(experiment, KEY)
    noisy = [np.count_nonzero(advance(experiment, first, 0, 2 * time)[0].episodes.noise) for time in (4, 5, 6)]
    assert noisy == [4, 0, 4]


def test_a_curriculum_is_told_how_far_the_run_has_come():
    class Later(Counter):
        def training_reset(self, key, progress):
            time = jnp.round(progress * 10).astype(jnp.int32)
            return time, self.observe(time)

    state, _ = trained(Experiment(env=Later(limit=1), agent=Recorder(), steps=10))
    assert stored(state.replay).obs.ravel().tolist() == list(range(10))


def test_evaluating_more_often_changes_no_training():
    rare = Experiment(env=Counter(), agent=Recorder(), steps=50, evaluations=1)
    (state, score), (other, scores) = (jax.jit(loop.run)(each, KEY) for each in (rare, rare.replace(evaluations=7)))
    chex.assert_trees_all_equal(state, other)
    assert (score.returns.tolist(), scores.returns.tolist()) == ([3], [3] * 7)
