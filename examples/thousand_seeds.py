"""Train a thousand seeds, see how many solve the task, and use one of the policies."""

import sys

import jax.numpy as jnp

import jaxrl

seeds = int(sys.argv[1]) if sys.argv[1:] else 1000
experiment = jaxrl.preset("maze", {"steps": 6_000, "agent.epsilon_decay_steps": 3_000})
results = jaxrl.train(experiment, seeds, out="runs/thousand")
print(results.summary())

act = jaxrl.load("runs/thousand").policy(0)
print("Above the goal it goes", ["up", "down", "left", "right"][act(jnp.array([0.75, 1.0]))])
