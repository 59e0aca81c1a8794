"""The results of many runs."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl.agents import AgentState
from jaxrl.core.coercion import coerce
from jaxrl.core.spaces import map_space
from jaxrl.core.types import PyTree
from jaxrl.descriptions import describe
from jaxrl.errors import JaxrlError, unknown
from jaxrl.experiment import Experiment
from jaxrl.reporting.summary import ArmSummary, Summary
from jaxrl.running.records import Run, Which, fill_leaves, state_template
from jaxrl.running.request import Arm

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Timing(NamedTuple):
    """Seconds that a call of `train` spent tracing and compiling, and then training, evaluating and saving tiles."""

    compiling: float
    training: float


class Results:
    """One row for each run, ordered by setting and then by seed.

    Curves are [run, evaluation]. NaN marks a missing value: the returns of a run once it has diverged, a training
    return before any episode has ended, and the tail of an arm with fewer evaluations than another.
    """

    def __init__(
        self, runs: Sequence[Run], missing: Sequence[tuple[Arm, int]] = (), timing: Timing | None = None
    ) -> None:
        self.runs, self.timing, self._missing = list(runs), timing, list(missing)

    def __len__(self) -> int:
        return len(self.runs)

    def __repr__(self) -> str:
        return f"<Results: {len(self):,} runs>"

    def __getitem__(self, arm: str) -> "Results":
        """The runs of a named arm."""
        return self.where(arm=arm)

    @functools.cached_property
    def returns(self) -> np.ndarray:
        """The mean greedy return at each evaluation."""
        return self._stack("curve/returns")

    @functools.cached_property
    def steps(self) -> np.ndarray:
        """The environment steps before each evaluation. An arm with fewer evaluations repeats its last."""
        return np.fmax.accumulate(self._stack("steps"), axis=-1).astype(np.int64)

    @functools.cached_property
    def metrics(self) -> dict[str, np.ndarray]:
        """The other curves. Those of training are means since the evaluation before."""
        return {name: curves for name, curves in self._stack_all("curve/").items() if name != "returns"}

    @functools.cached_property
    def grades(self) -> dict[str, np.ndarray]:
        """The environment's exact checks of each run's last weights. Mazes have them."""
        return self._stack_all("grade/")

    @functools.cached_property
    def tallies(self) -> dict[str, np.ndarray]:
        """The environment's counts over each run's training, such as a maze's `visits`."""
        return self._stack_all("tally/")

    @property
    def final_returns(self) -> np.ndarray:
        """The return at each run's last evaluation."""
        return np.array([run.column("curve/returns")[-1] for run in self.runs])

    @property
    def mean_returns(self) -> np.ndarray:
        """The mean of each run's curve over its steps: the area under the curve, in units of return."""
        spans = np.diff(self.steps, prepend=0)
        return np.sum(self.returns * spans, axis=1, where=spans > 0) / self.steps[:, -1]

    @property
    def solved(self) -> np.ndarray:
        """Whether each evaluation reached the experiment's solved return, as [run, evaluation]."""
        thresholds = [run.arm.threshold for run in self.runs]
        if None in thresholds:
            raise JaxrlError("solving needs a threshold; set solved_return in the experiment")
        return self.returns >= np.array(thresholds, float)[:, None]

    @property
    def steps_to_solve(self) -> np.ndarray:
        """The step of each run's first solved evaluation, or one evaluation past the budget if it has none."""
        steps, solved = self.steps, self.solved
        return np.where(solved, steps, steps[:, -1:] + steps[:, :1]).min(axis=1)

    @property
    def best_returns(self) -> np.ndarray:
        """The return of each run's best weights, on fresh episodes."""
        return self._stack("best_return")

    @property
    def best_steps(self) -> np.ndarray:
        """The step at which each run's best weights were found."""
        return self._stack("best_step")

    @property
    def seeds(self) -> np.ndarray:
        """The seed of each run."""
        return self._stack("seed")

    @property
    def diverged(self) -> np.ndarray:
        """Whether each run's weights, loss or return stopped being finite."""
        return self._stack("diverged").astype(bool)

    @property
    def tile_widths(self) -> np.ndarray:
        """Pass a run's width to `train` as `tile` to repeat it bit for bit."""
        return self._stack("tile_width")

    @property
    def settings(self) -> list[dict[str, Any]]:
        """Each run's swept values by path, and its arm's name under "arm"."""
        return [run.arm.settings for run in self.runs]

    @property
    def missing(self) -> list[tuple[dict[str, Any], int]]:
        """The settings and the seed of each run that was asked for and has not finished."""
        return [(arm.settings, seed) for arm, seed in self._missing]

    @property
    def arm(self) -> Arm:
        """The one setting that all these runs share."""
        arms = {run.arm for run in self.runs}
        if not arms:
            raise JaxrlError("no run has finished yet")
        if len(arms) > 1:
            raise JaxrlError(f"these results hold {len(arms)} settings; choose one with where(...) or by name")
        return arms.pop()

    @property
    def experiment(self) -> Experiment:
        """The experiment that all these runs share."""
        return self.arm.experiment

    def by_arm(self) -> list["Results"]:
        """The results of each setting."""
        arms: dict[Arm, list[Run]] = {}
        for run in self.runs:
            arms.setdefault(run.arm, []).append(run)
        return [Results(runs) for runs in arms.values()]

    def where(self, settings: Mapping[str, Any] | None = None, /, **named: Any) -> "Results":
        """The runs with these values: `where({"agent.tau": 0.01})`, `where(arm="sac")` or `where(seed=3)`."""
        runs = self.runs
        for name, value in {**(settings or {}), **named}.items():
            values = [describe(({"seed": run.column("seed")} | run.arm.settings).get(name, ...)) for run in runs]
            if name != "seed" and not any(name in run.arm.settings for run in runs):
                raise unknown("swept setting", name, {"seed", *(path for run in runs for path in run.arm.settings)})
            runs = [run for run, found in zip(runs, values, strict=True) if found == describe(value)]
            if not runs:
                raise JaxrlError(
                    f"no run has {name} = {value!r}; there are {', '.join(sorted(set(map(repr, values)))[:12])}"
                )
        return Results(runs)

    def agent_state(self, run: int, which: Which = "last") -> AgentState:
        """The weights of the run in row `run`, as a state for the agent's `act` and `q_values`."""
        chosen = self._run(run)
        template = state_template(chosen.arm.experiment)
        params = fill_leaves(template.params, chosen.weights(coerce("which", which, Which)))
        return template._replace(params=jax.tree.map(jnp.asarray, params))

    def policy(self, run: int = 0, which: Which = "last") -> Callable[[PyTree], PyTree]:
        """The greedy policy of the run in row `run`, from an observation to an action. `jit` and `vmap` work on it."""
        agent, state = self._run(run).arm.experiment.agent, self.agent_state(run, which)
        return lambda obs: _act(agent, state, obs)

    def summary(self) -> Summary:
        """For each setting: the IQM of the final return with its interval, the share solved and the count diverged."""
        arms = [
            ArmSummary.of(
                label=each.arm.label,
                settings=describe(each.arm.settings),
                steps=int(each.steps[0, -1]),
                returns=each.final_returns,
                best_returns=each.best_returns,
                diverged=each.diverged,
                threshold=each.arm.threshold,
                grades=each.grades,
                agent_returns=[
                    curves[:, -1] for name, curves in each.metrics.items() if name.startswith("return_agent_")
                ],
            )
            for each in self.by_arm()
        ]
        return Summary(arms, len(self._missing))

    def plot(
        self, path: str | os.PathLike[str] | BinaryIO | None = None, metric: str = "returns", axes: "Axes | None" = None
    ) -> "Figure":
        """Draw each setting's IQM curve with its 95% interval, on `axes` or a new figure. With a path, save it."""
        from jaxrl.reporting import plots

        return plots.saved(plots.curves_figure([each.curve(metric) for each in self.by_arm()], metric, axes), path)

    def curve(self, metric: str = "returns") -> tuple[str, np.ndarray, np.ndarray]:
        """One setting's label, its steps, and a metric's [run, evaluation] values."""
        if metric != "returns" and metric not in self.metrics:
            raise unknown("metric", metric, ["returns", *self.metrics])
        return self.arm.label, self.steps[0], self._stack(f"curve/{metric}")

    def to_frame(self) -> "pd.DataFrame":
        """A row for each run and evaluation, with the settings, the seed, the step, the return and every metric."""
        import pandas as pd

        counts = np.array([len(run.column("steps")) for run in self.runs], int)
        real = np.arange(counts.max(initial=0)) < counts[:, None]
        runs = pd.DataFrame(self.settings, index=range(len(self))).assign(seed=self.seeds, diverged=self.diverged)
        curves = {"step": self.steps, "return": self.returns} | self.metrics
        frame = runs.loc[runs.index.repeat(counts)].reset_index(names="run")
        return frame.assign(**{name: values.reshape(real.shape)[real] for name, values in curves.items()})

    def _run(self, run: int) -> Run:
        if not -len(self) <= coerce("run", run, int) < len(self):
            raise JaxrlError(f"there is no run {run}: these results have {len(self)} rows, numbered from 0")
        return self.runs[int(run)]

    def _stack_all(self, prefix: str) -> dict[str, np.ndarray]:
        kinds = dict.fromkeys(run.record.table.dtype for run in self.runs)
        names = dict.fromkeys(name for kind in kinds for name in kind.names or () if name.startswith(prefix))
        return {name.removeprefix(prefix): self._stack(name) for name in names}

    def _stack(self, name: str) -> np.ndarray:
        """A column over runs, padded with NaN where arms differ in its shape or lack it."""
        values: list[Any] = [
            run.column(name) if name in (run.record.table.dtype.fields or ()) else None for run in self.runs
        ]
        shapes = {None if value is None else value.shape for value in values}
        if len(shapes) <= 1:
            return np.array(values)
        padded = np.full(
            (len(values), *np.max([shape for shape in shapes if shape is not None], axis=0).astype(int)), np.nan
        )
        for row, value in enumerate(values):
            if value is not None:
                corner: Any = (row, *map(slice, value.shape))
                padded[corner] = value
        return padded


@jax.jit
def _act(agent: Any, state: AgentState, obs: PyTree) -> PyTree:
    return agent.act(state, map_space(lambda _, part: jnp.asarray(part), state.observation_space, obs))  # or lists
