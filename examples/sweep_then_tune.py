"""A grid shows which settings matter, and a Bayesian search then refines them. About two minutes on two cores."""

import jaxrl

experiment = jaxrl.preset("pendulum", {"steps": 5_000, "final_episodes": 100})

grid = jaxrl.train(experiment, seeds=16, sweep={"agent.critic_learning_rate": [1e-4, 1e-3, 1e-2]}, out="runs/grid")
print(jaxrl.compare(grid, metric="auc"))

space = {"agent.critic_learning_rate": jaxrl.Range(1e-3, 3e-2, "log"), "agent.tau": jaxrl.Range(1e-3, 0.1, "log")}
print(jaxrl.tune(experiment, space, trials=24, objective="auc", out="runs/tuning"))
