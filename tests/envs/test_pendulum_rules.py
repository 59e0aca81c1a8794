import gymnasium
import jax
import numpy as np
import pytest
from probes import KEY

from jaxrl.core.spaces import as_space
from jaxrl.envs import Pendulum

step = jax.jit(Pendulum.step)


@pytest.mark.parametrize(("seed", "gravity", "push"), [(0, 10.0, 0), (1, 3.0, 3)])
def test_every_step_agrees_with_gymnasium(seed, gravity, push):
    env, theirs = Pendulum(gravity=gravity), gymnasium.make("Pendulum-v1", g=gravity)
    assert (env.observation_space, env.action_space) == as_space((theirs.observation_space, theirs.action_space))
    theirs.reset(seed=seed)
    world, _ = env.reset(KEY)
    for torque in np.random.default_rng(seed).normal(push, 2, (200, 1)).astype(np.float32):
        angle, velocity = theirs.unwrapped.state  # rounding would grow from step to step, so start each one level
        world, outcome = step(
            env, KEY, world._replace(angle=(angle + np.pi) % (2 * np.pi) - np.pi, velocity=velocity), torque
        )
        np.testing.assert_allclose(np.hstack(outcome), np.hstack(theirs.step(torque)[:4]), atol=2e-5)
    assert outcome.truncated


def test_starts_cover_the_circle_at_low_speed():
    worlds, _ = jax.device_get(jax.jit(jax.vmap(Pendulum().reset))(jax.random.split(KEY, 2_000)))
    np.testing.assert_allclose(np.quantile(worlds.angle, [0, 0.5, 1]), [-np.pi, 0, np.pi], atol=0.2)
    np.testing.assert_allclose(np.quantile(worlds.velocity, [0, 0.5, 1]), [-1, 0, 1], atol=0.07)
