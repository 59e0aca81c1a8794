"""When the loop updates, and with which numbers."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import KEY, Counter, Recorder, advance, init, trained

from jaxrl import DQN, Experiment, JaxrlError, loop
from jaxrl.agents.base import every
from jaxrl.core.randomness import Stream, stream_keys

pytestmark = pytest.mark.usefixtures("strict_ranks")


class Copier(Recorder):
    """Counts hard target copies in place of its first draw."""

    def update(self, key, state, batch, update_count):
        state, info = super().update(key, state, batch, update_count)
        copies = every(501, update_count, lambda so_far: so_far + 1, state.params["first_draw"])
        return state._replace(params=state.params | {"first_draw": copies}), info


@pytest.mark.parametrize(
    ("num_envs", "steps", "updates"), [(1, 15_103, 1_503), (7, 15_106, 1_503), (64, 15_104, 1_497)]
)
def test_periods_mean_the_same_with_any_number_of_environments(num_envs, steps, updates):
    experiment = Experiment(
        env=Counter(), agent=Copier(room=2_000), steps=15_103, warmup_steps=70, train_every=10, num_envs=num_envs
    )
    state = jax.device_get(trained(experiment)[0])
    params = state.agent.params
    assert experiment.total_steps == state.replay.added == steps
    assert params["counts"].tolist() == [*range(updates), *[-1] * (2_000 - updates)]
    assert params["first_draw"] - init(experiment, KEY).agent.params["first_draw"] == updates // 501
    assert len(set(params["draws"][:updates])) == updates


def test_training_every_ten_steps_runs_a_tenth_of_the_updates_under_vmap():
    calls = []

    class Noisy(Recorder):
        def update(self, key, state, batch, update_count):
            jax.debug.callback(lambda: calls.append(1))  # fires even if the result is then thrown away
            return super().update(key, state, batch, update_count)

    experiment = Experiment(env=Counter(), agent=Noisy(), steps=200, warmup_steps=0, train_every=10)
    state = jax.jit(jax.vmap(loop.init, (None, 0)))(experiment, jax.random.split(KEY, 3))
    advance_all = jax.jit(jax.vmap(loop.advance, (None, 0, None, None)))
    for start, stop, expected in [(0, 57, 5), (57, 200, 20)]:
        state, _ = jax.block_until_ready(advance_all(experiment, state, start, stop))
        jax.effects_barrier()
        assert len(calls) == expected


def test_fused_updates_equal_separate_ones():
    experiment = Experiment(
        env=Counter(), agent=DQN(hidden=(), target_period=2), steps=9, warmup_steps=8, updates_per_train=3, batch_size=4
    )
    first = init(experiment, KEY)
    last, _ = advance(experiment, first, 0, 9)

    @jax.jit
    def update(agent_state, count):
        batch, _ = experiment.replay.sample(stream_keys(first.root, Stream.SAMPLE, count), last.replay, 4)
        return experiment.agent.update(stream_keys(first.root, Stream.UPDATE, count), agent_state, batch, count)[0]

    chex.assert_trees_all_close(last.agent, update(update(update(first.agent, 0), 1), 2), atol=1e-6)


def test_no_two_streams_or_counts_share_a_key():
    keys = stream_keys(np.uint32([5, 6]), jnp.array(list(Stream))[:, None], jnp.arange(100)[None])
    assert len(np.unique(np.reshape(jax.random.key_data(keys), (-1, 2)), axis=0)) == 100 * len(Stream)


def test_evaluations_are_even_and_end_with_the_run():
    experiment = Experiment(env=Counter(), agent=Recorder(), steps=1_003, num_envs=7, evaluations=4, final_episodes=50)
    assert experiment.stages == [(0, 252, 10), (252, 504, 10), (504, 756, 10), (756, 1_008, 50)]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"steps": 2**31}, "steps must be at most"),
        ({"steps": 10**9, "updates_per_train": 3}, "at most 2,000,000,000 updates"),
        ({"steps": 100, "warmup_steps": 100}, "before its first update"),
        ({"steps": 100, "batch_size": 200_000}, "larger than replay.capacity"),
    ],
)
def test_impossible_budgets_are_refused(settings, cause):
    with pytest.raises(JaxrlError, match=cause):
        Experiment(env=Counter(), agent=Recorder(), **settings)
