"""The processor time of a solved seed: ours, rejax's with the settings that it ships, and rejax's with our settings.

Ours is a whole second call of `jaxrl.train`, with its evaluation. rejax's leaves out evaluating. Neither counts
compiling. The contenders take turns, and the table gives medians.
"""

import argparse
import json
import statistics
import subprocess
import time

import numpy as np
from throughput import HERE, peer_python

import jaxrl
from jaxrl.results.text import format_table

TASKS = {"cartpole": "CartPole-v1", "acrobot": "Acrobot-v1", "pendulum": "Pendulum-v1"}
_SHIPPED = {"num_envs": 5, "num_steps": 100, "num_epochs": 5, "num_minibatches": 5, "total_timesteps": 100_000}
_SHIPPED |= {"learning_rate": 7.5e-4, "max_grad_norm": 0.5, "agent_kwargs": {"activation": "tanh"}}
SHIPPED = {"cartpole": _SHIPPED, "acrobot": _SHIPPED | {"normalize_observations": True}}


def as_rejax(experiment: jaxrl.Experiment) -> dict:
    """Our settings, as far as rejax has them. It normalizes rewards in place of returns."""
    agent = experiment.agent
    return {
        "total_timesteps": experiment.steps,
        "num_envs": experiment.num_envs,
        "num_steps": agent.rollout_steps,
        "num_epochs": agent.epochs,
        "num_minibatches": agent.minibatches,
        "learning_rate": agent.learning_rate,
        "decay_steps": experiment.updates_after(experiment.steps) * agent.epochs * agent.minibatches,
        "gamma": agent.gamma,
        "gae_lambda": agent.gae_lambda,
        "clip_eps": agent.clip,
        "ent_coef": agent.entropy_bonus,
        "max_grad_norm": agent.max_gradient_norm,
        "normalize_observations": agent.normalize_observations,
        "normalize_rewards": agent.normalize_returns,
        "agent_kwargs": {"activation": agent.activation, "hidden_layer_sizes": agent.hidden},
    }


def time_ours(experiment: jaxrl.Experiment, seeds: int) -> dict:
    began = time.process_time()
    results = jaxrl.train(experiment, seeds, progress=False)
    return {"seconds": (time.process_time() - began) / seeds, "returns": results.final_returns}


def time_rejax(python: str, settings: dict, seeds: int) -> dict:
    command = [python, HERE / "contenders" / "solve_rejax.py", json.dumps(settings), str(seeds)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=list(TASKS))
    parser.add_argument("--seeds", type=int, default=256)
    parser.add_argument("--rejax-seeds", type=int, default=32)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--rejax-python", help="an interpreter that already has rejax")
    args = parser.parse_args()
    python, rows = args.rejax_python or peer_python("rejax"), [["task", "contender", "s a seed", "range", "solved"]]
    for task in args.tasks:
        experiment = jaxrl.preset(f"{task}-fast")
        first = jaxrl.train(experiment, args.seeds, progress=False)  # it compiles
        again = jaxrl.evaluate(first, episodes=256).returns
        failed = dict(zip(first.seeds.tolist(), first.final_returns.round(1).tolist(), strict=True))
        failed = {seed: score for seed, score in failed.items() if not first.solved[seed, -1]}
        print(f"{task}: failed seeds {failed}; {np.sum(again >= experiment.solved_threshold)} solve 256 fresh episodes")
        peers = {"rejax, shipped": SHIPPED.get(task), "rejax, our settings": as_rejax(experiment)}
        found: dict[str, list[dict]] = {}
        for _ in range(args.rounds):
            found.setdefault("jaxrl", []).append(time_ours(experiment, args.seeds))
            for name, settings in peers.items():
                if settings:
                    found.setdefault(name, []).append(
                        time_rejax(python, settings | {"env": TASKS[task]}, args.rejax_seeds)
                    )
        for name, rounds in found.items():
            seconds, solved = (
                [each["seconds"] for each in rounds],
                np.array(rounds[0]["returns"]) >= experiment.solved_threshold,
            )
            spread = f"{min(seconds):.3f} to {max(seconds):.3f}"
            rows.append([task, name, f"{statistics.median(seconds):.4f}", spread, f"{solved.sum()} of {len(solved)}"])
    print(format_table(rows))


if __name__ == "__main__":
    main()
