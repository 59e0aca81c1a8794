"""Provoke each failure that `jaxrl.diagnose` knows, and check that it is named. Healthy runs must raise no alarm."""

import sys

import jaxrl
from jaxrl.envs import GridWorld, RandomMaze

SHORT = {"steps": 20_000, "agent.epsilon_decay_steps": 8_000}
WALLED = GridWorld(obstacles=[(0, 2), (1, 2), (2, 2), (3, 2), (4, 0)])
PLAIN_DDPG = {"agent": jaxrl.DDPG(hidden=32), "replay.n_step": 1, "final_episodes": 50, "steps": 12_000}
LARGE = {"env.size": 18, "env.observation": "one-hot", "env.max_steps": 1000, "agent.gamma": 0.97}
FORGETFUL = {
    "replay.capacity": 200,
    "agent.critic_learning_rate": 0.05,
    "agent.actor_learning_rate": 1e-4,
    "agent.gamma": 0.95,
}
OVERTRAINED = {
    "steps": 400,
    "warmup_steps": 200,
    "updates_per_train": 30,
    "agent.hidden": (32, 32),
    "agent.tau": 0.02,
    "agent.noise.sigma": 0,
}

# The finding that must come first, the preset, and what spoils it.
CASES = [
    (None, "maze", {}),
    (None, "maze", SHORT | {"env": WALLED}),
    (None, "pendulum", {}),
    (None, "cartpole", {}),
    ("goal-never-reached", "maze", SHORT | {"env.size": 25, "env.max_steps": 100, "agent.gamma": 0.99}),
    ("flat-q", "maze", SHORT | {"env.size": 6, "agent.target_period": 10**6, "env.starts": "random"}),
    ("unstable", "maze", SHORT | {"agent.learning_rate": 0.03, "agent.target_period": 1, "agent.gamma": 0.99}),
    (
        "fails-elsewhere",
        "maze",
        SHORT | {"env": RandomMaze(observation="coordinates"), "agent.epsilon_end": 0.3, "eval_episodes": 50},
    ),
    (
        "epsilon-schedule",
        "maze",
        {"env.size": 10, "steps": 3_000, "agent.gamma": 0.95, "agent.epsilon_decay_steps": 100, "agent.epsilon_end": 0},
    ),
    ("epsilon-schedule", "maze", {"env.size": 10, "steps": 2_000, "agent.epsilon_decay_steps": 20_000}),
    ("replay-of-failures", "maze", SHORT | LARGE | {"agent.epsilon_end": 0.95}),
    ("beyond-horizon", "maze", SHORT | {"env.size": 8, "agent.gamma": 0.3}),
    ("diverged", "maze", SHORT | {"agent.learning_rate": 1e30}),
    ("overestimating-critic", "pendulum", PLAIN_DDPG | OVERTRAINED),
    ("oscillating-critic", "pendulum", PLAIN_DDPG | FORGETFUL),
    ("saturated-actor", "pendulum", PLAIN_DDPG | {"agent.actor_learning_rate": 1.0}),
]


def main() -> None:
    wrong = 0
    for expected, name, changes in CASES:
        if sys.argv[1:] and str(expected) not in sys.argv[1:]:
            continue
        found = jaxrl.diagnose(jaxrl.train(jaxrl.preset(name, changes), 8))
        right = found.names[:1] == ([expected] if expected else [])
        wrong += not right
        print(
            f"{'right' if right else 'WRONG'}: {expected or 'healthy'} {name} gave {found.names}; {found.overview}",
            flush=True,
        )
    sys.exit(wrong)


if __name__ == "__main__":
    main()
