"""The pure functions under your own `scan` and `vmap`."""

import jax
import jax.numpy as jnp

import jaxrl

STEPS = 3_000
env, replay = jaxrl.envs.GridWorld(size=3), jaxrl.Replay(capacity=STEPS)


def goals_reached(key, learning_rate):
    agent = jaxrl.DQN(gamma=0.9, hidden=(16,), learning_rate=learning_rate, epsilon_decay_steps=1_000)

    def step(carry, count):
        state, memory, world, obs = carry
        keys = jax.random.split(jax.random.fold_in(loop_key, count), 5)
        action, _ = agent.explore(keys[0], state, obs, count)
        world, outcome = env.step(keys[1], world, action)
        transition = jaxrl.Transition(obs, action, outcome.reward, outcome.obs, outcome.terminated, outcome.truncated)
        memory = replay.add(memory, transition)
        state, _ = agent.update(keys[2], state, replay.sample(keys[3], memory, 32).batch, count)
        world, obs = jax.tree.map(
            lambda new, old: jnp.where(outcome.done, new, old), env.reset(keys[4]), (world, outcome.obs)
        )
        return (state, memory, world, obs), outcome.terminated

    agent_key, reset_key, loop_key = jax.random.split(key, 3)
    spaces = env.observation_space, env.action_space
    first = agent.init(agent_key, *spaces), replay.init(*spaces), *env.reset(reset_key)
    return jax.lax.scan(step, first, jnp.arange(STEPS))[1].sum()


rates = jnp.array([0.0, 0.01])
counts = jax.jit(jax.vmap(goals_reached))(jax.random.split(jax.random.key(0), 2), rates)
print(f"Goals reached without learning: {counts[0]}; with it: {counts[1]}")
