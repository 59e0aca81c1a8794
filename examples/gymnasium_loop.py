"""`agent.update` on an environment that is not written in JAX. Needs `pip install gymnasium`."""

import gymnasium
import jax
import numpy as np

import jaxrl

STEPS, WARMUP = 10_000, 500
env = gymnasium.make("CartPole-v1")
agent, replay = jaxrl.DQN(double=True, target_period=100, epsilon_decay_steps=3_000), jaxrl.Replay(STEPS, n_step=5)


@jax.jit
def explore(key, state, obs, step):
    key, own = jax.random.split(key)
    return key, agent.explore(own, state, obs, step)[0]


@jax.jit
def learn(key, state, memory, count):
    key, sample_key, update_key = jax.random.split(key, 3)
    batch = replay.sample(sample_key, memory, 64, agent.gamma).batch
    return key, agent.update(update_key, state, batch, count)[0]


remember = jax.jit(replay.add, donate_argnums=0)  # or each step would copy the whole replay

key, init_key = jax.random.split(jax.random.key(0))
state = agent.init(init_key, env.observation_space, env.action_space)
memory = replay.init(env.observation_space, env.action_space)
(obs, _), returns = env.reset(seed=0), [0.0]
for step in range(STEPS):
    key, action = explore(key, state, obs, step)
    next_obs, reward, terminated, truncated, _ = env.step(int(action))
    memory = remember(memory, jaxrl.Transition(obs, action, reward, next_obs, terminated, truncated))
    if step >= WARMUP:
        key, state = learn(key, state, memory, step - WARMUP)
    obs, returns[-1] = next_obs, returns[-1] + reward
    if terminated or truncated:
        obs, _ = env.reset()
        returns.append(0.0)
print(
    f"The first ten episodes earned {np.mean(returns[:10]):.0f} each, and the last ten {np.mean(returns[-11:-1]):.0f}"
)
