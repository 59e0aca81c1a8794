"""An environment, a network and an optimizer of your own, on the fast path."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxrl


class Thermostat(jaxrl.Environment):
    """Bring a room to 20 degrees with a heater that also cools. The world is a temperature and a clock."""

    leak: float = 0.1  # a float is traced, so sweeping it needs no new compile
    max_steps: int = 20

    @property
    def observation_space(self):
        return jaxrl.Box(-jnp.inf, jnp.inf, (1,))

    @property
    def action_space(self):
        return jaxrl.Box(-1.0, 3.0, (1,))

    def reset(self, key):
        temperature = jax.random.uniform(key, (1,), minval=15, maxval=25)
        return (temperature, jnp.int32(0)), temperature - 20

    def step(self, key, world, action):
        temperature, time = world[0] + action - self.leak * (world[0] - 10), world[1] + 1
        error = temperature - 20
        return (temperature, time), jaxrl.Outcome(error, -jnp.abs(error[0]), jnp.bool_(False), time >= self.max_steps)


class Actor(nn.Module):
    """Its output passes through tanh and is scaled to the action's bounds."""

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(1)(nn.gelu(nn.Dense(8)(obs)))


agent = jaxrl.DDPG(gamma=0.8, hidden=(32,), actor_network=Actor(), optimizer=lambda rate: optax.adamw(rate, b2=0.99))
results = jaxrl.train(jaxrl.Experiment(Thermostat(), agent, steps=4_000), seeds=4, sweep={"env.leak": [0.05, 0.2]})
print(results.summary())
