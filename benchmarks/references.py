"""Trained policies in the environments that ours are meant to equal. Needs the `dev` extra."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np

import jaxrl
from jaxrl.envs.particles import ParticleWorld
from jaxrl.envs.pendulum import PendulumWorld

RUNS, EPISODES = 4, 50


def pendulum(results: jaxrl.Results) -> None:
    """Gymnasium draws the starts, and both sides play from them."""
    theirs, ours = gymnasium.make_vec("Pendulum-v1", EPISODES, "sync"), []
    found = np.zeros((min(RUNS, len(results)), EPISODES))
    for run, earned in enumerate(found):
        act, (obs, _) = results.policy(run), theirs.reset(seed=run * EPISODES)
        starts = jnp.array([each.unwrapped.state for each in theirs.envs], jnp.float32)
        ours.append(_returns(results, act, PendulumWorld(*starts.T, jnp.zeros(EPISODES, jnp.int32))))
        for _ in range(200):
            obs, reward, *_ = theirs.step(np.asarray(act(obs)))
            earned += reward
    _compare("Gymnasium", found, ours)


def particles(results: jaxrl.Results) -> None:
    from mpe2 import simple_speaker_listener_v4, simple_spread_v4

    spread = isinstance(results.experiment.env, jaxrl.envs.Spread)
    theirs, ours = (simple_spread_v4 if spread else simple_speaker_listener_v4).parallel_env(), []
    found = np.zeros((min(RUNS, len(results)), EPISODES))
    for run, earned in enumerate(found):
        act, starts = results.policy(run), []
        for episode in range(EPISODES):
            obs, _ = theirs.reset(seed=run * EPISODES + episode)
            starts.append(_particle_world(theirs.unwrapped.world, spread))
            while theirs.agents:
                actions = act(tuple(obs[name] for name in theirs.agents))
                obs, rewards, *_ = theirs.step(dict(zip(theirs.agents, map(int, actions), strict=True)))
                earned[episode] += np.mean(list(rewards.values()))
        ours.append(_returns(results, act, jax.tree.map(lambda *each: jnp.array(each), *starts)))
    _compare("mpe2", found, ours)


def _particle_world(world, spread: bool) -> ParticleWorld:
    position = np.array([agent.state.p_pos for agent in world.agents if agent.movable])
    start = ParticleWorld(position, 0 * position, np.array([each.state.p_pos for each in world.landmarks]), 0)
    return start if spread else start._replace(goal=world.landmarks.index(world.agents[0].goal_b), message=np.zeros(3))


def _returns(results: jaxrl.Results, act, starts) -> np.ndarray:
    env = results.experiment.env

    def step(world, _):
        world, outcome = env.step(None, world, act(env.observe(world)))
        return world, outcome.reward.mean()

    return np.asarray(jax.vmap(lambda world: jax.lax.scan(step, world, length=env.max_steps)[1].sum())(starts))


def _compare(name: str, theirs: np.ndarray, ours: list[np.ndarray]) -> None:
    print(f"  {theirs.size} episodes from the same starts: {theirs.mean():.3f} in {name}, {np.mean(ours):.3f} in jaxrl")
