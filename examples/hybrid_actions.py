"""HybridDDPG chooses to accelerate, turn or brake, and by how much. Up to a minute on two cores."""

import jax

import jaxrl

experiment = jaxrl.preset("moving")
results = jaxrl.train(experiment, seeds=2, out="runs/moving")
print(results.summary())

_, obs = experiment.env.reset(jax.random.key(0))
action = results.policy(0)(obs)
print(f"First it chooses to {['accelerate', 'turn', 'brake'][action.discrete]}, with parameters {action.continuous}")
jaxrl.play(results, "runs/moving/episode.gif")
