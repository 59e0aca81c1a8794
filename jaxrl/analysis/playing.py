"""Scores of saved policies on another map or environment, and of a random policy."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxrl.agents import Agent, AgentState
from jaxrl.core import spaces
from jaxrl.core.coercion import coerce
from jaxrl.core.errors import JaxrlError
from jaxrl.core.printing import printable
from jaxrl.core.randomness import Stream, root_of
from jaxrl.core.spaces import Space
from jaxrl.core.types import Batch, PyTree, UpdateInfo
from jaxrl.envs import Environment, faults
from jaxrl.envs.checks import check_contract
from jaxrl.replay import Replay
from jaxrl.results.loading import as_results
from jaxrl.results.results import Results
from jaxrl.results.text import counted, cut_off_note, show, show_estimate, with_label
from jaxrl.stats.estimates import estimate_iqm
from jaxrl.store.arms import distinct
from jaxrl.store.files import PathLike
from jaxrl.store.identity import code_of, codes_of
from jaxrl.store.records import Which
from jaxrl.store.weights import fill_leaves, state_template
from jaxrl.training import evaluation, loop
from jaxrl.training.experiment import Experiment

_RUNS_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class Scores:
    """Each run's mean over its episodes. A diverged run's return is NaN."""

    returns: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray  # the share of episodes that ended by themselves: in a maze, by reaching the goal
    cut_off: np.ndarray  # the share that had not ended after a million steps
    arms: np.ndarray  # the label of each run's arm
    missing: int  # runs that are not finished

    def __str__(self) -> str:
        lines = []
        for label in dict.fromkeys(self.arms.tolist()):
            own = self.arms == label
            line = (
                f"Return, IQM over {counted(own.sum(), 'run')}: {show_estimate(estimate_iqm(self.returns[own]))}; "
                f"{self.terminated[own].mean():.1%} of episodes terminate; mean length {show(self.lengths[own].mean())}"
            )
            lines.append(with_label(label, line))
            if self.cut_off[own].any():
                lines.append(with_label(label, cut_off_note(self.cut_off[own].mean())))
        if self.missing:
            lines.append(f"{self.missing:,} more runs are not finished.")
        return printable("\n".join(lines))


@dataclasses.dataclass(frozen=True)
class RandomPlay:
    """What uniformly random actions achieve in training episodes."""

    episodes: int
    mean_return: float
    terminated: float  # as a share of episodes
    rewarding: float  # as a share of steps


class _Bystander(Agent):
    """Stands in for the agent during a warm-up, which takes random actions."""

    def init(self, key: Array, observation_space: Space, action_space: Space) -> AgentState:
        return AgentState({}, None, None, observation_space, action_space)

    def act(self, state: AgentState, obs: PyTree) -> PyTree:
        return spaces.zeros(state.action_space, spaces.batch_shape(state.observation_space, obs))

    def explore(
        self, key: Array, state: AgentState, obs: PyTree, step: ArrayLike, noise: PyTree = None
    ) -> tuple[PyTree, PyTree]:
        return self.act(state, obs), noise

    def update(
        self, key: Array, state: AgentState, batch: Batch, update_count: ArrayLike
    ) -> tuple[AgentState, UpdateInfo]:
        return state, UpdateInfo(batch.reward, {})


def evaluate(
    results: Results | PathLike, env: Environment | None = None, *, episodes: int = 100, which: Which = "last"
) -> Scores:
    """Score each run's greedy policy on fresh episodes of `env`, or of the environment that it trained on."""
    results, which = as_results(results), coerce("which", which, Which)
    arms = results.by_arm()
    trials = [
        arm.experiment.replace(env=env or arm.experiment.env, eval_episodes=episodes, final_episodes=None)
        for arm in arms
    ]
    found: dict[int, np.ndarray] = {}
    for arm, trial, code in zip(arms, trials, codes_of(trials), strict=True):
        with code.traced():
            found |= zip(map(id, arm.runs), _play_arm(arm, trial, which), strict=True)
    returns, lengths, terminated, cut_off = np.array([found[id(run)] for run in results.runs], float).T
    labels = dict(zip([arm.arm for arm in arms], distinct([arm.arm.label for arm in arms]), strict=True))
    returns = np.where(results.diverged & (which == "last"), np.nan, returns)
    return Scores(
        returns, lengths, terminated, cut_off, np.array([labels[run.arm] for run in results.runs]), len(results.missing)
    )


def _play_arm(arm: Results, trial: Experiment, which: Which) -> Iterator[np.ndarray]:
    check_contract(trial.env)
    template, trained = state_template(trial), state_template(arm.experiment)
    if template.action_space != trained.action_space:
        raise JaxrlError(f"these policies act in {trained.action_space}, not in {template.action_space}")
    for first in range(0, len(arm), _RUNS_AT_ONCE):
        runs = arm.runs[first : first + _RUNS_AT_ONCE]
        weights = (fill_leaves(template.params, run.weights(which)) for run in runs)
        state = template._replace(params=jax.tree.map(lambda *each: np.stack(each), *weights))
        score = _score(trial, state, np.array([run.seed for run in runs], np.uint32))
        for fault, count in score.faults.items():
            if (np.asarray(count) > 0)[~arm.diverged[first : first + _RUNS_AT_ONCE]].any():
                raise faults.error(trial.env, fault, "in an evaluation")
        yield from np.stack([score.returns, score.length, score.terminated, score.cut_off], axis=1)


def play_randomly(experiment: Experiment, episodes: int = 500) -> RandomPlay:
    """Run the warm-up of the training loop until at least `episodes` have ended, or for ten million steps."""
    num_envs, chunk, most = 16, 16 * 500, 10_000_000
    warm_up = Experiment(experiment.env, _Bystander(), most + num_envs, Replay(num_envs), 1, most, num_envs)
    sums: dict[str, float] = {}
    with code_of(experiment).traced():
        check_contract(warm_up.env)
        state = _init(warm_up, jax.random.key(0))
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
