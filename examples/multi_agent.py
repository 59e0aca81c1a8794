"""MADDPG: a speaker learns to tell a listener where to go. About a minute on two cores."""

import jax

import jaxrl

experiment = jaxrl.preset("speaker-listener")
results = jaxrl.train(experiment, seeds=4, out="runs/speaker-listener")
print(results.summary())

world, obs = experiment.env.reset(jax.random.key(0))
word, move = results.policy(0)(obs)  # observations and actions have an entry for each agent
print(f"For landmark {world.goal} the speaker says word {word}, and the listener's first move is {move}")
jaxrl.play(results, "runs/speaker-listener/episode.gif")
