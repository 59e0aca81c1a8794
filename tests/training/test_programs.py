"""The size and the cost of what the loop compiles to."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from probes import HYBRID, KEY, UNEVEN, Counter, OneState, Recorder

from jaxrl import DQN, MADDPG, SAC, TD3, Experiment, PrioritizedReplay, Replay, envs, loop
from jaxrl.core import layers, randomness
from jaxrl.kernels import threefry

SMALL = Experiment(env=Counter(), agent=Recorder(), replay=Replay(capacity=100), steps=1_000)


def test_the_program_is_the_same_size_for_two_updates_and_for_a_thousand():
    few, many = (jax.jit(loop.run).lower(SMALL.replace(updates_per_train=n), KEY).as_text() for n in (2, 1_000))
    assert few.count("\n") == many.count("\n")


def test_memory_does_not_grow_with_the_steps():
    short, long = (jax.eval_shape(loop.run, SMALL.replace(steps=steps), KEY) for steps in (1_000, 100_000))
    assert jax.tree.leaves(short) == jax.tree.leaves(long)


class Restless(OneState):
    """Draws a number at each reset and each step."""

    def reset(self, key):
        randomness.uniform(key, ())
        return super().reset(key)

    def step(self, key, world, action):
        randomness.uniform(key, ())
        return super().step(key, world, action)


@pytest.mark.parametrize(
    ("agent", "actions"),
    [(TD3(hidden=()), UNEVEN), (SAC(hidden=()), UNEVEN), (MADDPG(hidden=()), (HYBRID, HYBRID))],
    ids=["TD3", "SAC", "MADDPG"],
)
def test_no_key_is_used_twice(monkeypatch, agent, actions):
    hashed, blocks = threefry._hashed, []

    def note(words, numbers):
        blocks.extend((*words.tolist(), number) for number in np.ravel(numbers).tolist())

    def noting(key, numbers, combine):
        jax.debug.callback(note, jax.random.key_data(key), numbers)
        return hashed(key, numbers, combine)

    monkeypatch.setattr(threefry, "_hashed", noting)
    monkeypatch.setattr(
        layers, "_uniform", lambda key, shape, bound: jnp.zeros(shape)
    )  # Flax draws twice to check shapes
    experiment = Experiment(
        Restless(actions=actions), agent, 20, batch_size=2, num_envs=2, evaluations=1, eval_episodes=2
    )
    jax.block_until_ready(jax.jit(lambda: loop.run(experiment, KEY))())
    jax.effects_barrier()
    assert len(blocks) > 150
    assert len(set(blocks)) == len(blocks)


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="reads the CPU compiler's output")
@pytest.mark.parametrize(
    "replay", [Replay(capacity=32_032), PrioritizedReplay(capacity=32_032, n_step=3)], ids=["uniform", "prioritized"]
)
def test_the_loop_never_copies_the_replay(replay):
    experiment = Experiment(env=envs.GridWorld(), agent=DQN(hidden=()), replay=replay, steps=50_000, batch_size=4)
    state = jax.eval_shape(jax.vmap(loop.init, (None, 0)), experiment, jax.random.split(KEY, 2))
    advance_all = jax.jit(jax.vmap(loop.advance, (None, 0, None, None)), donate_argnums=1)
    loops = advance_all.lower(experiment, state, 0, 1).compile().as_text().partition("\nENTRY")[0]
    large = r"\[[\d,]*\b(?:32032|1001)\b[\d,]*\]\S* "  # the rows, and the sum tree's lowest level
    assert re.search(large, loops)
    assert not re.findall(rf"= \w+{large}copy\(.*", loops)
