"""Cutting runs into tiles: a few runs under one `vmap`, few enough to stay in a core's cache."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import jax

from jaxrl import loop
from jaxrl.core.types import PyTree
from jaxrl.descriptions import fingerprint
from jaxrl.envs.checks import check_environment
from jaxrl.errors import JaxrlError
from jaxrl.experiment import Experiment
from jaxrl.running import hardware
from jaxrl.running.request import Arm

RunId: TypeAlias = tuple[int, int]  # an arm's number and a seed

_CACHE_BYTES = 2**23  # that a tile's step may touch before it slows down
_TILE_BYTES = 2**28  # past this, a wider tile's replays are not worth its small gain
_WIDEST_CPU_TILE = 16
_FLOPS_IN_A_CALL = 1e6  # the time that launching an update's kernels takes, as arithmetic
_FLOPS_IN_A_COMPILE = 3e11
_FLOPS_IN_A_CHUNK = {"cpu": 2e10, "gpu": 2e13}
_MEMORY_SHARE = 0.8


class Footprint(NamedTuple):
    """The size of one run."""

    weights: int  # bytes
    replay: int  # bytes
    working: int  # bytes that a step touches
    flops: int  # roughly, in an update

    @property
    def memory(self) -> int:
        return self.replay + 2 * self.working


@dataclasses.dataclass(frozen=True, eq=False)
class Group:
    """Arms that differ only in traced settings, and so share one compiled program."""

    arms: list[int]
    experiment: Experiment  # of the first arm
    footprint: Footprint
    width: int
    chunk_steps: int  # trained in one call; between calls a worker reports progress and can stop


@dataclasses.dataclass(frozen=True, eq=False)
class Tile:
    group: Group
    runs: list[RunId]

    @property
    def padded(self) -> list[RunId]:
        """Rounding depends on a tile's width, so a short one is filled up with repeats."""
        return self.runs + self.runs[-1:] * (self.group.width - len(self.runs))

    @property
    def name(self) -> str:
        arm, seed = self.runs[0]
        return f"{arm}-{seed}-{fingerprint([self.runs, self.group.width])}"


def group_arms(arms: Mapping[int, Arm], num_seeds: int, widths: Mapping[int, int]) -> list[Group]:
    """Group the arms by program. `widths` fixes the tile width of some; the others get what suits the device."""
    members: dict[Any, list[int]] = {}
    for number, arm in arms.items():
        leaves, structure = jax.tree.flatten(arm.experiment)
        shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
        members.setdefault((structure, shapes, widths.get(number)), []).append(number)
    return [
        _group(numbers, arms[numbers[0]].experiment, len(numbers) * num_seeds, width)
        for (_, _, width), numbers in members.items()
    ]


def cut_tiles(groups: Iterable[Group], seeds: list[int]) -> list[Tile]:
    tiles = []
    for group in groups:
        runs = [(arm, seed) for arm in group.arms for seed in seeds]
        tiles += [Tile(group, runs[first : first + group.width]) for first in range(0, len(runs), group.width)]
    return tiles


def choose_workers(tiles: list[Tile], wanted: int | None) -> list[Any]:
    """The device of each worker: one for each core or GPU, or as many as memory holds."""
    devices = hardware.devices()
    if devices[0].platform != "cpu":
        return devices[:wanted][: len(tiles)]
    largest = max(tile.group.width * tile.group.footprint.memory for tile in tiles)
    count = min(wanted or max(hardware.cores(), len(devices)), len(tiles), max(1, _usable_memory() // largest))
    return [devices[index % len(devices)] for index in range(count)]


def _group(arms: list[int], experiment: Experiment, runs: int, width: int | None) -> Group:
    check_environment(experiment.env)
    footprint, devices = measure(experiment), hardware.devices()
    on_cpu, fit = devices[0].platform == "cpu", _usable_memory() // footprint.memory
    if fit < (width or 1):
        raise JaxrlError(_too_large(footprint, width if fit else None))
    if width is None and on_cpu:
        width = _cpu_width(footprint, experiment.updates_after(experiment.total_steps), runs, fit)
    elif width is None:
        tiles_each = -(-runs // (fit * len(devices)))
        width = -(-runs // (tiles_each * len(devices)))
    updates = _FLOPS_IN_A_CHUNK["cpu" if on_cpu else "gpu"] / (width * footprint.flops)
    ticks = updates * experiment.train_every / experiment.updates_per_train / experiment.num_envs
    return Group(arms, experiment, footprint, width, max(1, min(int(ticks), 5_000)) * experiment.num_envs)


def _cpu_width(footprint: Footprint, updates: int, runs: int, fit: int) -> int:
    """The width that finishes soonest: wide tiles share a step's overhead, and narrow ones keep every core busy."""
    cores, flops = hardware.cores(), max(footprint.flops, _FLOPS_IN_A_CALL / 4)

    def cost(width: int) -> float:
        rounds = -(-runs // (width * cores))
        # Powers of two recur between calls, so their programs are often compiled already.
        compiling = _FLOPS_IN_A_COMPILE * (width.bit_count() > 1)
        return rounds * updates * ((width + 0.25) * flops + _FLOPS_IN_A_CALL) + compiling

    worthwhile = max(2, _CACHE_BYTES // footprint.working), max(4, _TILE_BYTES // footprint.memory)
    return min(range(1, min(_WIDEST_CPU_TILE, *worthwhile, max(1, fit // cores)) + 1), key=cost)


def measure(experiment: Experiment) -> Footprint:
    """The size of a run, found without allocating it."""
    state = jax.eval_shape(_first_state, experiment)
    weights, replay = _bytes(state.agent.params), _bytes(state.replay)
    layer_outputs = sum(leaf.size // leaf.shape[-2] for leaf in jax.tree.leaves(state.agent.params) if leaf.ndim > 1)
    rows = experiment.batch_size * (replay // state.replay.capacity + 16 * layer_outputs)
    working = _bytes(state.agent) + 2 * weights + rows + _bytes(state.episodes)
    return Footprint(weights, replay, working, max(2 * weights * experiment.batch_size, 1))


def _first_state(experiment: Experiment) -> loop.LoopState:
    return loop.init(experiment, jax.random.key(0))


def _bytes(tree: PyTree) -> int:
    return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))


def _usable_memory() -> int:
    return int(_MEMORY_SHARE * min(map(hardware.free_memory, hardware.devices())))


def _too_large(footprint: Footprint, width: int | None) -> str:
    need, cause = footprint.memory * (width or 1), "tile"
    if width is None:
        cause = "replay.capacity" if 2 * footprint.replay > footprint.memory else "agent.hidden or batch_size"
    what = f"a tile of {width:,} runs" if width else "one run"
    return f"{what} needs {need / 1e9:,.1f} GB and {_usable_memory() / 1e9:,.1f} GB can be used; lower {cause}"
