"""Training speed along one axis at a time, and its share of this machine's measured matrix peak.

Each case is a second call of `jaxrl.train`, with one evaluation. Only the matrix products that the algorithm needs
count as work, so the share shows how much time goes to anything else.
"""

import argparse
import functools
import math
import time

import jax
import jax.numpy as jnp

import jaxrl
from jaxrl.agents.rollouts import RolloutAgent
from jaxrl.config.presets import PRESETS

SEEDS = 16
BARE = {"evaluations": 1, "eval_episodes": 1, "final_episodes": None}
BASES = {
    "dqn": jaxrl.Experiment(jaxrl.envs.Gymnax("CartPole-v1"), jaxrl.DQN(), 1_000, batch_size=32),
    "sac": jaxrl.Experiment(jaxrl.envs.Pendulum(), jaxrl.SAC(), 1_000, batch_size=100),
}
Cases = dict[str, tuple[jaxrl.Experiment, int]]


def along(label: str, changes: dict[object, dict], bases: tuple[str, ...] = tuple(BASES)) -> Cases:
    return {
        f"{base}, {label} {value}": (BASES[base].override(each), SEEDS)
        for base in bases
        for value, each in changes.items()
    }


def axes() -> dict[str, Cases]:
    rarely = {"train_every": 16, "steps": 1_000_000}  # so that the largest replay fills
    replays = {"uniform": jaxrl.Replay, "3-step": functools.partial(jaxrl.Replay, n_step=3)}
    replays["prioritized"] = jaxrl.PrioritizedReplay
    maze = jaxrl.preset("maze")
    return {
        "seeds": {f"{base}, seeds {n:,}": (BASES[base], n) for base in BASES for n in (1, 8, 100, 2_048)},
        "width": along("width", {n: {"agent.hidden": (n, n)} for n in (32, 128, 256, 400)}),
        "batch": along("batch", {n: {"batch_size": n} for n in (32, 64, 256, 1_024)}),
        "envs": along("environments", {n: {"num_envs": n, "train_every": n} for n in (4, 16, 64)}, ("dqn",)),
        "replay": along("replay", {name: {"replay": make()} for name, make in replays.items()}, ("dqn",))
        | along("capacity", {f"{n:,}": {"replay.capacity": n} | rarely for n in (1_000, 1_000_000)}, ("dqn",)),
        "presets": {name: (jaxrl.preset(name), SEEDS) for name in PRESETS}
        | {"tabular": (maze.override({"agent": jaxrl.TabularQ(), "env.observation": "one-hot"}), SEEDS)}
        | {"spread, 8 agents": (jaxrl.preset("spread", {"env.num_agents": 8}), SEEDS)}
        | {"maze, 64×64": (maze.override({"env.size": 64, "env.observation": "one-hot"}), SEEDS)},
    }


def matrix_peak() -> float:
    """The best rate of a large float32 product, in operations a second."""
    matrix, product, times = jnp.ones((2_048, 2_048)), jax.jit(jnp.matmul), []
    for _ in range(30):
        began = time.perf_counter()
        product(matrix, matrix).block_until_ready()
        times.append(time.perf_counter() - began)
    return 2 * len(matrix) ** 3 / min(times)


def operations_in_an_update(experiment: jaxrl.Experiment) -> float:
    """For each row, a weight costs two operations in a forward pass, and two in each of its two gradients."""
    agent = experiment.agent
    state = jax.eval_shape(lambda: jaxrl.loop.init(experiment, jax.random.key(0)))
    looks_up = isinstance(experiment.env.observation_space, jaxrl.Discrete)
    twins = 1 + isinstance(agent, jaxrl.TD3 | jaxrl.SAC)
    leaves = {jax.tree_util.keystr(path): leaf for path, leaf in jax.tree.leaves_with_path(state.agent.params)}
    convolves, total = any("convolution" in name for name in leaves), 0.0
    for name, weights in leaves.items():
        is_first = ("convolution" if convolves else "layer_0") in name
        if "kernel" not in name or (is_first and looks_up):
            continue
        training = 3 - is_first  # the first layer passes no gradient back
        # A 3×3 filter is used at every place where it fits.
        uses = (
            math.prod(side - 2 for side in experiment.env.observation_space.shape[:2]) if convolves and is_first else 1
        )
        if isinstance(agent, RolloutAgent):
            passes = (2 + agent.epochs * training) * experiment.update_period / experiment.batch_size
        elif isinstance(agent, jaxrl.DQN):
            passes = 1 + agent.double + training
        elif "actor" in name:
            passes = 1 + training / agent.policy_delay
        else:
            passes = 1 + training + (2 - is_first) / agent.policy_delay / (1 if isinstance(agent, jaxrl.SAC) else twins)
        total += 2 * weights.size * uses * passes
    return total * experiment.batch_size


def measure(experiment: jaxrl.Experiment, seeds: int, peak: float, seconds: float) -> tuple[float, float, float]:
    """Steps a second, the share of the peak, and the seconds of compiling."""
    for_a_step = operations_in_an_update(experiment) * experiment.updates_per_train / experiment.update_period
    guess = seconds * min(seeds, 2) / 2 / (3 * for_a_step / peak + 1e-6) / seeds
    fills_replay = experiment.steps == 1_000_000 and experiment.train_every == 16
    steps = (
        experiment.steps
        if fills_replay
        else max(int(guess), 200 * experiment.train_every, 20 * experiment.update_period)
    )
    no_warmup = {} if isinstance(experiment.agent, RolloutAgent) else {"warmup_steps": 0}
    experiment = experiment.override(BARE | no_warmup | {"steps": steps})
    compiling = jaxrl.train(experiment, seeds, progress=False).timing.compiling
    began = time.perf_counter()
    jaxrl.train(experiment, seeds, progress=False)
    rate = seeds * experiment.total_steps / (time.perf_counter() - began)
    return rate, rate * for_a_step / peak, compiling


def main() -> None:
    parser, cases = argparse.ArgumentParser(description=__doc__), axes()
    parser.add_argument("axes", nargs="*", default=list(cases), help=f"any of: {', '.join(cases)}")
    parser.add_argument("--only", default="", help="just the cases whose names hold this")
    parser.add_argument("--seconds", type=float, default=8, help="roughly, for a timed call")
    args = parser.parse_args()
    peak = matrix_peak()
    print(f"Matrix peak: {peak / 1e9:,.0f} GFLOP/s on {jax.devices()[0].device_kind}")
    for axis in args.axes:
        for name, (experiment, seeds) in cases[axis].items():
            if args.only not in name:
                continue
            rate, share, compiling = measure(experiment, seeds, peak, args.seconds)
            print(f"{name:28} {rate:11,.0f} steps/s  {share:4.0%} of peak  compiled in {compiling:.1f} s", flush=True)


if __name__ == "__main__":
    main()
