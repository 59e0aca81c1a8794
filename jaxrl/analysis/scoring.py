"""Scores of saved policies on another map or environment, and of a random policy."""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxrl import evaluation, loop
from jaxrl.agents import AgentState
from jaxrl.core.coercion import coerce
from jaxrl.core.randomness import Stream, root_of
from jaxrl.envs import Environment
from jaxrl.envs.checks import check_environment
from jaxrl.errors import JaxrlError
from jaxrl.experiment import Experiment
from jaxrl.replay import Replay
from jaxrl.reporting.statistics import estimate_iqm
from jaxrl.reporting.summary import show, show_estimate
from jaxrl.running.records import Which, fill_leaves, state_template
from jaxrl.running.results import Results
from jaxrl.running.train import PathLike, as_results

_RUNS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class Scores:
    """Each run's mean over its episodes. A diverged run's return is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray  # the share of episodes that ended by themselves: in a maze, by reaching the goal

    def __str__(self) -> str:
        return (
            f"Return, IQM over {len(self.returns):,} runs: {show_estimate(estimate_iqm(self.returns))}; "
            f"{self.terminated.mean():.1%} of episodes terminate; mean length {show(self.lengths.mean())}"
        )


@dataclasses.dataclass(frozen=True)
class RandomPlay:
    """What uniformly random actions achieve in training episodes."""

    episodes: int
    mean_return: float
    terminated: float  # as a share of episodes
    rewarding: float  # as a share of steps


def evaluate(
    results: Results | PathLike, env: Environment | None = None, *, episodes: int = 100, which: Which = "last"
) -> Scores:
    """Score each run's greedy policy on fresh episodes of `env`, or of the environment that it trained on."""
    results, which = as_results(results), coerce("which", which, Which)
    found: dict[Any, Any] = {}
    for arm in results.by_arm():
        experiment = arm.experiment.replace(env=env or arm.experiment.env, eval_episodes=episodes, final_episodes=None)
        check_environment(experiment.env)
        template, trained = state_template(experiment), state_template(arm.experiment)
        if template.action_space != trained.action_space:
            raise JaxrlError(f"these policies act in {trained.action_space}, not in {template.action_space}")
        for first in range(0, len(arm), _RUNS_AT_ONCE):
            runs = arm.runs[first : first + _RUNS_AT_ONCE]
            weights = (fill_leaves(template.params, run.weights(which)) for run in runs)
            state = template._replace(params=jax.tree.map(lambda *each: np.stack(each), *weights))
            seeds = np.array([run.column("seed") for run in runs], np.uint32)
            found |= zip(map(id, runs), np.stack(_score(experiment, state, seeds)[:3], axis=1), strict=True)
    returns, lengths, terminated = np.array([found[id(run)] for run in results.runs], float).T
    return Scores(np.where(results.diverged & (which == "last"), np.nan, returns), lengths, terminated)


def play_randomly(experiment: Experiment, episodes: int = 500) -> RandomPlay:
    """Run the warm-up of the training loop until at least `episodes` have ended, or for ten million steps."""
    num_envs, chunk, most = 16, 16 * 500, 10_000_000
    warm_up = Experiment(experiment.env, experiment.agent, most + num_envs, Replay(num_envs), 1, most, num_envs)
    check_environment(warm_up.env)
    state = _init(warm_up, jax.random.key(0))
    sums: dict[str, float] = {}
    for steps in range(chunk, most + 1, chunk):
        state, totals = _advance(warm_up, state, steps - chunk, steps)
        sums = {name: sums.get(name, 0.0) + float(value) for name, value in totals.acting.items()}
        if sums["episodes"] >= episodes:
            break
    ended = sums["episodes"] or np.nan
    return RandomPlay(
        int(sums["episodes"]), sums["return"] / ended, sums["terminations"] / ended, sums["rewarding"] / steps
    )


_init, _advance = jax.jit(loop.init), jax.jit(loop.advance)


@jax.jit
@functools.partial(jax.vmap, in_axes=(None, 0, 0))
def _score(experiment: Experiment, state: AgentState, seed: Array) -> evaluation.Score:
    return evaluation.score(experiment, state, root_of(jax.random.key(seed)), experiment.eval_episodes, Stream.TEST)
