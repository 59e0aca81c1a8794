"""Fourteen pieces of common RL advice, put to the test. Repeat the command to resume it.

A claim is a list of predictions, each of which says that an effect lies in a range. A prediction holds if the effect's
95% interval lies inside that range, and does not hold if it lies outside; otherwise we cannot tell.
"""

import argparse
import dataclasses
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import jax.numpy as jnp
import numpy as np
from gymnax.environments.misc.reacher import Reacher
from matplotlib.figure import Figure
from scipy import stats

import jaxrl
from jaxrl import Results

Score = Callable[[Results], np.ndarray]


def area(results: Results) -> np.ndarray:
    """mean return over the curve"""
    return results.mean_returns


def final(results: Results) -> np.ndarray:
    """final return"""
    return results.final_returns


def solved(results: Results) -> np.ndarray:
    """share of seeds that end on a shortest path"""
    return results.solved[:, -1]


def arrives(results: Results) -> np.ndarray:
    """share of seeds that reach the goal at the end"""
    return results.metrics["eval_terminated"][:, -1]


def doublings(results: Results) -> np.ndarray:
    """log2 of the steps to solve"""
    return np.log2(results.steps_to_solve)


def doublings_to_shortest(results: Results) -> np.ndarray:
    """log2 of the steps until the first shortest path"""
    found, steps = results.metrics["eval_length"] == results.experiment.env.shortest_path, results.steps
    return np.log2(np.where(found, steps, steps[:, -1:] + steps[:, :1]).min(axis=1))


def relapses(results: Results) -> np.ndarray:
    """share of evaluations that fail after the first that solves"""
    since = np.maximum.accumulate(results.solved, axis=1)
    return np.where(since.any(axis=1), (since & ~results.solved).sum(axis=1) / np.maximum(since.sum(axis=1), 1), 1.0)


def elsewhere(results: Results) -> np.ndarray:
    """share of unseen maps solved"""
    return jaxrl.evaluate(results, RANDOM_MAZE.env, episodes=500).terminated


def loss_against_return(results: Results) -> np.ndarray:
    """rank correlation of a run's loss with its return"""
    trained = np.isfinite(results.metrics["loss"]).all(axis=0)  # the warm-up has no loss
    ranks = (stats.rankdata(each[:, trained], axis=1) for each in (results.metrics["loss"], results.returns))
    loss, returns = (each - each.mean(axis=1, keepdims=True) for each in ranks)
    return (loss * returns).sum(axis=1) / np.maximum(np.sqrt((loss**2).sum(axis=1) * (returns**2).sum(axis=1)), 1e-9)


def roughness(results: Results) -> np.ndarray:
    """mean jump in the log of the critic's loss, in the second half"""
    loss = results.metrics["loss"]
    return np.abs(np.diff(np.log(loss[:, loss.shape[1] // 2 - 1 :]), axis=1)).mean(axis=1)


SHARES_OF_SEEDS = (solved, arrives)  # these take the mean over seeds; every other score takes the IQM


@dataclasses.dataclass(frozen=True)
class Prediction:
    """The score of `arm`, less that of `baseline` if there is one, lies between `above` and `below`."""

    group: str
    score: Score
    arm: str
    baseline: str | None = None
    above: float = -math.inf
    below: float = math.inf
    aside: bool = False  # it tests a remedy or a default, and does not count towards the claim


class LongReacher(Reacher):
    """gymnax's own observation can be built only for two joints."""

    def get_obs(self, state, params, key=None):
        return jnp.concatenate([jnp.cos(state.angles), jnp.sin(state.angles), state.angle_vels, state.goal_xy])


def variants(base: jaxrl.Experiment, changes: dict[str, dict]) -> dict[str, jaxrl.Experiment]:
    return {name: base.override(each) for name, each in changes.items()}


def rates(actor: float, critic: float) -> dict[str, float]:
    return {"agent.actor_learning_rate": actor, "agent.critic_learning_rate": critic}


MAZE = jaxrl.preset("maze", {"evaluations": 80})
LARGER_MAZE = MAZE.override({"steps": 60_000, "agent.gamma": 0.95, "evaluations": 60})
SPARSE_MAZE = LARGER_MAZE.override({"env.size": 8, "env.max_steps": 60})
TRAP = [(2, 5), (3, 5), (4, 5), (5, 5), (5, 4), (5, 3), (5, 2)]  # a pocket that opens towards the start
WINDING = [(2, column) for column in range(6)] + [(4, column) for column in range(1, 7)]  # six steps lead away
WINDING_MAZE = LARGER_MAZE.override({"env.size": 7, "env.obstacles": WINDING, "replay.capacity": 60_000})
REMEDIES = {
    "replay of 5,000": {"replay.capacity": 5_000},
    "replay of 1,000": {"replay.capacity": 1_000},
    "prioritized": {"replay": jaxrl.PrioritizedReplay(60_000)},
    "3-step": {"replay.n_step": 3},
    "curriculum": {"env.starts": "curriculum"},
    "random starts": {"env.starts": "random"},
    "period 50": {"agent.target_period": 50},
    "ε over 5,000": {"agent.epsilon_decay_steps": 5_000},
}
SHAPINGS = {
    "unshaped": {},
    "distance": {"env.closer_bonus": 0.1, "env.farther_cost": 0.1},
    "distance cost": {"env.distance_cost": 0.1},
    "potential": {"env.potential": 1.0},
}
RANDOM_MAZE = jaxrl.preset("random-maze")
PENDULUM = jaxrl.Experiment(jaxrl.envs.Pendulum(), jaxrl.DDPG(), 20_000, evaluations=40, eval_episodes=32)
CAR = jaxrl.preset("mountain-car-continuous")
CAR_NOISE = CAR.agent.noise.sigma / math.sqrt(1 - (1 - CAR.agent.noise.theta) ** 2)  # the spread that its OU settles at
REACHER = jaxrl.Experiment(jaxrl.envs.Gymnax(LongReacher(20)), jaxrl.DDPG(), 50_000, eval_episodes=100)
PERIODS = {f"period {period}": {"agent.target_period": period} for period in (50, 200)}
CRITICS = {"central": {}, "independent": {"agent.central_critics": False}}

# For each group of runs: its seeds, and its arms.
GROUPS: dict[str, tuple[int, dict[str, jaxrl.Experiment]]] = {
    "maze": (
        128,
        variants(
            MAZE,
            {
                "recipe": {},
                "γ 0.99": {"agent.gamma": 0.99},
                "period 50": {"agent.target_period": 50},
                "ε over 5,000": {"agent.epsilon_decay_steps": 5_000},
                "no step cost": {"env.step_cost": 0.0},
                "wall penalty": {"env.wall_penalty": 1.0},
                "double": {"agent.double": True},
                "dueling": {"agent.dueling": True},
            },
        ),
    ),
    "maze-start": (
        128,
        variants(MAZE.replace(steps=6_000, evaluations=240), {"recipe": {}, "no step cost": {"env.step_cost": 0.0}}),
    ),
    "winding-maze": (64, variants(WINDING_MAZE, SHAPINGS | REMEDIES)),
    "sparse-maze": (64, variants(SPARSE_MAZE, {f"{n:,}": {"replay.capacity": n} for n in (1_000, 5_000, 60_000)})),
    "long-maze": (32, variants(LARGER_MAZE.override({"env.size": 10}), SHAPINGS)),
    "trap-maze": (32, variants(LARGER_MAZE.override({"env.size": 7, "env.obstacles": TRAP}), SHAPINGS)),
    "random-maze": (
        16,
        variants(
            RANDOM_MAZE.override({"agent.double": False}),
            {
                "plain": {},
                "double": {"agent.double": True},
                "double and Huber": {"agent.double": True, "agent.huber": True},
                "one map": {"env": RANDOM_MAZE.env.with_obstacles([(1, 1), (1, 3), (2, 1), (3, 3), (4, 1)])},
            },
        ),
    ),
    "cartpole": (32, variants(jaxrl.Experiment(jaxrl.envs.Gymnax("CartPole-v1"), jaxrl.DQN(), 50_000), PERIODS)),
    "acrobot": (32, variants(jaxrl.Experiment(jaxrl.envs.Gymnax("Acrobot-v1"), jaxrl.DQN(), 50_000), PERIODS)),
    "replay": (16, variants(PENDULUM.replace(steps=40_000), {"replay": {}, "last 64 steps": {"replay.capacity": 64}})),
    "pendulum": (
        32,
        variants(
            PENDULUM,
            {
                "DDPG": {},
                "OU noise": {"agent.noise": jaxrl.OrnsteinUhlenbeck(final_share=1.0)},
                "1e-4, 1e-3": rates(1e-4, 1e-3),
                "1e-3, 1e-3": rates(1e-3, 1e-3),
                "1e-3, 1e-2": rates(1e-3, 1e-2),
                "BatchNorm": {"agent.normalization": "batch"},
                "LayerNorm": {"agent.normalization": "layer"},
                "SAC": {"agent": jaxrl.SAC()},
            },
        ),
    ),
    "car": (
        16,
        variants(CAR, {"OU": {}, "Gaussian": {"agent.noise": jaxrl.Gaussian(CAR_NOISE, decay_steps=CAR.steps)}}),
    ),
    "reacher": (16, variants(REACHER, {"DDPG": {}, "SAC": {"agent": jaxrl.SAC()}})),
    "spread": (8, variants(jaxrl.preset("spread"), CRITICS)),
    "speaker-listener": (8, variants(jaxrl.preset("speaker-listener"), CRITICS)),
}

# The smallest effects that matter.
MAZE_RETURN, PENDULUM_RETURN, SHARE, FASTER = 0.05, 20.0, 0.02, math.log2(1.1)

CLAIMS: dict[str, list[Prediction]] = {
    "γ = 0.99 gains nothing over 0.9 on a small maze": [
        Prediction("maze", area, "γ 0.99", "recipe", below=MAZE_RETURN),
    ],
    "A target period of 50 is unstable, and 200 is stable": [
        Prediction("maze", relapses, "period 50", "recipe", above=SHARE),
        Prediction("maze", relapses, "recipe", below=0.05),
        Prediction("maze", area, "period 50", "recipe", below=MAZE_RETURN, aside=True),
        Prediction("winding-maze", relapses, "period 50", "unshaped", above=SHARE, aside=True),
        Prediction("winding-maze", area, "period 50", "unshaped", below=MAZE_RETURN, aside=True),
        Prediction("cartpole", area, "period 50", "period 200", below=10, aside=True),
        Prediction("acrobot", area, "period 50", "period 200", below=10, aside=True),
    ],
    "Decaying ε over 5,000 steps locks in a worse path": [
        Prediction("maze", solved, "ε over 5,000", "recipe", below=-SHARE),
        Prediction("maze", area, "ε over 5,000", "recipe", below=-MAZE_RETURN, aside=True),
        Prediction("winding-maze", solved, "ε over 5,000", "unshaped", below=-SHARE, aside=True),
        Prediction("winding-maze", area, "ε over 5,000", "unshaped", below=-MAZE_RETURN, aside=True),
    ],
    "Too large a replay dilutes the rare successes": [
        Prediction("winding-maze", area, "replay of 5,000", "unshaped", above=MAZE_RETURN),
        *(
            Prediction("winding-maze", area, remedy, "unshaped", above=MAZE_RETURN, aside=True)
            for remedy in ("replay of 1,000", "prioritized", "3-step", "curriculum", "random starts", "potential")
        ),
        Prediction("sparse-maze", area, "60,000", "5,000", below=-MAZE_RETURN, aside=True),
        Prediction("sparse-maze", area, "60,000", "1,000", below=-MAZE_RETURN, aside=True),
    ],
    "A step cost speeds up learning; a wall penalty of −1 freezes the agent": [
        Prediction("maze-start", doublings_to_shortest, "recipe", "no step cost", below=-FASTER),
        Prediction("maze", arrives, "wall penalty", "recipe", below=-0.1),
        Prediction("maze", doublings_to_shortest, "recipe", "no step cost", below=-FASTER, aside=True),
    ],
    "Distance shaping speeds up long mazes, but traps the agent behind obstacles": [
        Prediction("long-maze", doublings, "distance", "unshaped", below=-FASTER),
        Prediction("winding-maze", arrives, "distance", "unshaped", below=-0.1),
        Prediction("winding-maze", arrives, "distance cost", "unshaped", below=-0.1, aside=True),
        Prediction("winding-maze", arrives, "potential", "unshaped", above=-0.1, aside=True),
        Prediction("trap-maze", arrives, "distance", "unshaped", below=-0.1, aside=True),
        Prediction("long-maze", doublings, "distance cost", "unshaped", below=-FASTER, aside=True),
        Prediction("trap-maze", arrives, "distance cost", "unshaped", below=-0.1, aside=True),
        Prediction("long-maze", doublings, "potential", "unshaped", below=-FASTER, aside=True),
        Prediction("trap-maze", arrives, "potential", "unshaped", above=-0.1, aside=True),
    ],
    "An agent trained on one map fails on another; random maps cure that": [
        Prediction("random-maze", elsewhere, "one map", below=0.7),
        Prediction("random-maze", elsewhere, "plain", above=0.9),
    ],
    "Double and Dueling add little at 5×5; Double with Huber helps on random mazes": [
        Prediction("maze", area, "double", "recipe", below=MAZE_RETURN),
        Prediction("maze", area, "dueling", "recipe", below=MAZE_RETURN),
        Prediction("random-maze", area, "double and Huber", "plain", above=0.02),
        Prediction("random-maze", area, "double", "plain", above=0.02, aside=True),
    ],
    "A falling loss does not mean a better policy": [
        Prediction("maze", loss_against_return, "recipe", above=-0.5),
        Prediction("pendulum", loss_against_return, "DDPG", above=-0.5),
        Prediction("random-maze", loss_against_return, "plain", above=-0.5, aside=True),
    ],
    "Replay makes DDPG at least three times as sample-efficient": [
        Prediction("replay", doublings, "last 64 steps", "replay", above=math.log2(3)),
    ],
    "Decaying Gaussian noise does as well as Ornstein-Uhlenbeck noise": [
        Prediction("pendulum", area, "DDPG", "OU noise", above=-PENDULUM_RETURN),
        Prediction("car", final, "Gaussian", "OU", above=-5),
    ],
    "The critic's rate should be about ten times the actor's; BatchNorm steadies the critic": [
        Prediction("pendulum", area, "1e-4, 1e-3", "1e-3, 1e-3", above=0),
        Prediction("pendulum", area, "1e-3, 1e-2", "1e-3, 1e-3", above=0),
        Prediction("pendulum", roughness, "BatchNorm", "DDPG", below=0),
        Prediction("pendulum", area, "1e-3, 1e-2", "DDPG", below=PENDULUM_RETURN, aside=True),
        Prediction("pendulum", area, "BatchNorm", "DDPG", above=-PENDULUM_RETURN, aside=True),
        Prediction("pendulum", roughness, "LayerNorm", "DDPG", below=0, aside=True),
        Prediction("pendulum", area, "LayerNorm", "DDPG", above=-PENDULUM_RETURN, aside=True),
    ],
    "A deterministic policy trains faster than a stochastic one": [
        Prediction("pendulum", area, "DDPG", "SAC", above=0),
        Prediction("reacher", area, "DDPG", "SAC", above=0),
    ],
    "Central critics beat independent DDPG on cooperative tasks": [
        Prediction("spread", final, "central", "independent", above=0),
        Prediction("speaker-listener", final, "central", "independent", above=0),
    ],
}
PICTURES = [  # a title, a group, and the arms to draw
    ("1. The discount, on the 5×5 maze", "maze", "recipe", "γ 0.99"),
    ("2. The target period, on Acrobot", "acrobot"),
    ("4. Remedies, in the winding maze", "winding-maze", "unshaped", "replay of 5,000", "curriculum", "random starts"),
    ("10. Replay, on Pendulum", "replay"),
    ("12. Normalization, on Pendulum", "pendulum", "DDPG", "BatchNorm", "LayerNorm"),
    ("14. Critics, on speaker and listener", "speaker-listener"),
]


class Study:
    def __init__(self, folder: Path, quick: bool) -> None:
        self.folder, self.quick = folder, quick

    def results(self, group: str, *names: str) -> Results:
        """The named arms of a group, or all of them. Only what the folder lacks is trained."""
        seeds, arms = GROUPS[group]
        arms = {name: arms[name] for name in names or arms}
        if self.quick:
            tiny = {"steps": 256, "warmup_steps": 32, "batch_size": 8, "agent.hidden": (16,), "evaluations": 4}
            seeds, arms = 8, {name: arm.override(tiny | {"final_episodes": None}) for name, arm in arms.items()}
        return jaxrl.train(arms, seeds, out=self.folder / group)

    def effect(self, prediction: Prediction) -> tuple[float, float, float]:
        arm = self.results(prediction.group, prediction.arm)
        if prediction.baseline is None:
            return jaxrl.estimate_iqm(prediction.score(arm))
        found = jaxrl.compare(arm, self.results(prediction.group, prediction.baseline), prediction.score)
        return found.mean_difference if prediction.score in SHARES_OF_SEEDS else found.difference

    def report(self, number: int) -> Iterator[str]:
        claim, predictions = list(CLAIMS.items())[number - 1]
        predictions = [each for each in predictions if not (self.quick and each.aside)]
        effects = [self.effect(each) for each in predictions]
        verdicts = [judge(each, low, high) for each, (_, low, high) in zip(predictions, effects, strict=True)]
        counted = {verdict for each, verdict in zip(predictions, verdicts, strict=True) if not each.aside}
        overall = next(word for word in ("does not hold", "cannot tell", "holds") if word in counted)
        yield f"{number}. {claim}: {overall}"
        for each, (value, low, high), verdict in zip(predictions, effects, verdicts, strict=True):
            arms = each.arm if each.baseline is None else f"{each.arm} − {each.baseline}"
            bound = f"above {each.above:.3g}" if each.above > -math.inf else f"below {each.below:.3g}"
            yield (
                f"   {'aside: ' * each.aside}{each.group}, {each.score.__doc__}, {arms}: "
                f"{value:.3g} ({low:.3g} to {high:.3g}); predicted {bound}: {verdict}"
            )

    def draw(self) -> Path:
        figure = Figure(figsize=(12, 6.6), layout="constrained")
        for axes, (title, *runs) in zip(figure.subplots(2, 3).flat, PICTURES, strict=True):
            self.results(*runs).plot(axes=axes)
            axes.set_title(title, fontsize="medium")
        figure.savefig(path := self.folder / "advice.png", dpi=90)
        return path


def judge(prediction: Prediction, low: float, high: float) -> str:
    if prediction.above < low and high < prediction.below:
        return "holds"
    return "does not hold" if high <= prediction.above or low >= prediction.below else "cannot tell"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("claims", nargs="*", type=int, help=f"numbers from 1 to {len(CLAIMS)}; by default all")
    parser.add_argument("--out", type=Path, help="by default runs/advice, or runs/advice-quick")
    parser.add_argument("--quick", action="store_true", help="eight seeds and a few steps, only to check the script")
    args = parser.parse_args()
    if not all(1 <= number <= len(CLAIMS) for number in args.claims):
        parser.error(f"claims are numbered from 1 to {len(CLAIMS)}")
    study = Study(args.out or Path("runs", "advice-quick" if args.quick else "advice"), args.quick)
    for number in args.claims or range(1, len(CLAIMS) + 1):
        print("\n".join(study.report(number)), flush=True)
    if not args.claims:
        print(f"Curves: {study.draw()}")


if __name__ == "__main__":
    main()
