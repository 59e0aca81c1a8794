"""One tile's way from its first step to its record, a chunk at a time."""

import bisect
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from jaxrl.core.randomness import Stream
from jaxrl.core.types import PyTree
from jaxrl.envs import faults
from jaxrl.runner import curves
from jaxrl.runner.plan import Tile
from jaxrl.runner.programs import Programs, stack
from jaxrl.store.arms import Arm
from jaxrl.store.files import Arrays, under
from jaxrl.store.records import Columns, Record
from jaxrl.store.weights import fill_leaves, name_leaves


class TileRun:
    """Holds a tile's state on a device, and its curves so far on the host."""

    def __init__(self, tile: Tile, arms: Mapping[int, Arm], programs: Programs, device: Any) -> None:
        self._tile, self._programs, self._device = tile, programs, device
        self._experiment = tile.group.experiment
        self._stages, self._stops = self._experiment.stages, self._experiment.evaluation_steps
        self._experiments = self._put(stack([arms[arm].experiment for arm, _ in tile.padded]))
        seeds = np.array([seed for _, seed in tile.padded], np.uint32)
        self._state, self._best = programs.init(self._experiments, self._put(seeds))
        self._sums: Arrays = {}  # "acting/…" and "learning/…" since the last evaluation, "tally/…" since the start
        self._curves: Arrays = {}
        self._diverged = np.zeros(len(seeds), bool)
        self.step = 0

    @property
    def finished(self) -> bool:
        return self.step == self._stops[-1]

    def start_from(self, weights: list[Arrays]) -> None:
        """Begin with these weights, one set for each of the padded runs."""
        agent = self._state.agent
        params = fill_leaves(agent.params, jax.tree.map(lambda *each: np.stack(each), *weights))
        target = None if agent.target_params is None else params
        self._state = self._state._replace(
            agent=agent._replace(params=self._put(params), target_params=self._put(target))
        )

    def train_chunk(self) -> None:
        """Train up to the next evaluation or for one chunk, whichever is shorter."""
        stage = bisect.bisect_right(self._stops, self.step)
        stop = min(self.step + self._tile.group.chunk_steps, self._stops[stage])
        advance = self._programs.advance
        self._state, totals = advance(self._experiments, self._state, np.int32(self.step), np.int32(stop))
        totals = jax.device_get(totals)
        self._refuse(totals.faults, f"in training, by step {stop:,}")
        for name, value in name_leaves(totals._replace(faults={})).items():
            self._sums[name] = self._sums.get(name, 0) + value.astype(np.float64)
        self.step = stop
        if stop == self._stops[stage]:
            self._evaluate(stage)

    def record(self) -> Record:
        """The results of the real runs, without the padding."""
        agent, best, width = self._state.agent, self._best, self._tile.group.width
        best_returns = self._curves["returns"][:, -1]
        if len(self._stages) > 1:  # the score that chose the best weights flatters them, so they play fresh episodes
            retest, *_ = self._assess(agent._replace(params=best.params), self._stages[-1][2], Stream.RETEST)
            best_returns = retest.returns
        grades = self._programs.grade(self._experiments, agent, self._state.root)
        arms, seeds = np.array(self._tile.padded, np.int64).T
        columns = Columns(
            arm=arms,
            seed=seeds,
            tile_width=np.full(width, width),
            diverged=self._diverged,
            steps=np.tile(self._stops, (width, 1)),
            best_return=np.where(np.isfinite(best.returns), best_returns, np.nan),
            best_step=best.step,
            curves=self._curves,
            grades=grades,
            tallies=under("tally/", self._sums),
        )
        weights = {"last": name_leaves(agent.params), "best": name_leaves(best.params)}
        columns, weights = jax.tree.map(lambda x: np.asarray(x)[: len(self._tile.runs)].copy(), (columns, weights))
        return Record(columns, weights.__getitem__)

    def snapshot(self) -> Arrays:
        """Everything needed to go on from here."""
        host = {"step": self.step, "diverged": self._diverged, "sums": self._sums, "curves": self._curves}
        return name_leaves(jax.device_get(host | {"device": (self._state, self._best)}))

    def restore(self, snapshot: Arrays, lanes: list[int]) -> None:
        """Go on from a snapshot, in which `lanes` are the places of the padded runs."""
        self.step = int(snapshot.pop("step"))
        if lanes != list(range(len(lanes))):
            snapshot = {name: array[lanes] for name, array in snapshot.items()}
        restored = fill_leaves((self._state, self._best), under("device/", snapshot))
        del self._state  # or two replays would be on the device at once
        self._state, self._best = self._put(restored)
        self._sums, self._curves = under("sums/", snapshot), under("curves/", snapshot)
        self._diverged = snapshot["diverged"]

    def _put(self, tree: PyTree) -> PyTree:
        return jax.device_put(tree, self._device, may_alias=False)

    def _assess(self, agent: PyTree, episodes: int, stream: Stream) -> PyTree:
        counts = map(np.int32, (self.step, episodes, stream))
        return self._programs.assess(self._experiments, agent, self._state.root, self._best, *counts)

    def _evaluate(self, stage: int) -> None:
        start, stop, episodes = self._stages[stage]
        *found, self._best = self._assess(self._state.agent, episodes, Stream.EVALUATE)
        score, sound, schedules = jax.device_get(found)
        self._refuse(score.faults, f"in the evaluation at step {stop:,}")
        acting, learning = self._take_sums("acting/"), self._take_sums("learning/")
        self._diverged = self._diverged | ~sound | ~np.isfinite(learning.get("loss", 0))
        made = [self._experiment.updates_after(max(step, self._experiment.warmup)) for step in (start, stop)]
        stretch = curves.Stretch(stop - start, made[1] - made[0], acting, learning, self._take_sums("measures/"))
        points = curves.points(score, self._diverged, stretch, schedules)
        for name, values in points.items():
            if name not in self._curves:
                self._curves[name] = np.full((len(values), len(self._stages)), np.nan)
            self._curves[name][:, stage] = values

    def _refuse(self, counts: Arrays, when: str) -> None:
        """Stop at a fault of the environment, unless the actions of a diverged run provoked it."""
        for fault, count in counts.items():
            for lane in np.flatnonzero(count):
                if all(
                    np.isfinite(leaf[lane]).all() for leaf in jax.tree.leaves(jax.device_get(self._state.agent.params))
                ):
                    raise faults.error(self._experiment.env, fault, f"seed {self._tile.padded[lane][1]}, {when}")

    def _take_sums(self, prefix: str) -> Arrays:
        return {name.removeprefix(prefix): self._sums.pop(name) for name in list(self._sums) if name.startswith(prefix)}
