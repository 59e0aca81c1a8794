"""What this process may use: devices, cores, memory, and its share of a job on many machines."""

import contextlib
import os
from pathlib import Path
from typing import Any, NamedTuple

import jax
import psutil

from jaxrl.errors import JaxrlError

_CGROUP = Path("/sys/fs/cgroup")


class Shard(NamedTuple):
    """This process trains every `total`-th tile, from number `rank`."""

    rank: int
    total: int


def devices() -> list[Any]:
    """The local devices of JAX's default backend."""
    return jax.local_devices()


def cores() -> int:
    """The cores allowed by the CPU affinity and by a container's quota."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    quotas = [_numbers(at / "cpu.max") for at in _cgroups("cpu")]
    quotas += [_numbers(at / "cpu.cfs_quota_us") + _numbers(at / "cpu.cfs_period_us") for at in _cgroups("cpu")]
    return min([allowed, *(-(-quota[0] // quota[1]) for quota in quotas if len(quota) == 2)])


def free_memory(device: Any) -> int:
    """The bytes that arrays on `device` can still take."""
    if device.platform != "cpu" and (stats := device.memory_stats()):
        return stats["bytes_limit"] - stats["bytes_in_use"]
    limits = [_numbers(at / name) for at in _cgroups("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    used = psutil.Process().memory_info().rss
    return min([psutil.virtual_memory().available, *(limit[0] - used for limit in limits if limit)])


def find_shard(shard: str | tuple[int, int] | None) -> Shard:
    """The shard that was asked for as "i/n", or else the one that a launcher gave this process."""
    if shard is not None:
        with contextlib.suppress(ValueError, TypeError):
            found = Shard(*map(int, shard.split("/") if isinstance(shard, str) else shard))
            if 0 <= found.rank < found.total:
                return found
        raise JaxrlError(f"shard must be i/n with i from 0 to n − 1, not {shard!r}")
    task, array = _task_shard(), _array_shard()
    return Shard(array.rank * task.total + task.rank, array.total * task.total)


def _task_shard() -> Shard:
    if jax.distributed.is_initialized():
        return Shard(jax.process_index(), jax.process_count())
    # SLURM_NTASKS is also set in a batch script that runs only one process, so only a step's count will do.
    for rank, total in [
        ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
        ("PMI_RANK", "PMI_SIZE"),
        ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
    ]:
        if rank in os.environ and total in os.environ:
            return Shard(int(os.environ[rank]), int(os.environ[total]))
    return Shard(0, 1)


def _array_shard() -> Shard:
    if "SLURM_ARRAY_TASK_ID" not in os.environ:
        return Shard(0, 1)
    task, first, last, count = (int(os.environ[f"SLURM_ARRAY_TASK_{name}"]) for name in ("ID", "MIN", "MAX", "COUNT"))
    stride = int(os.environ.get("SLURM_ARRAY_TASK_STEP", 1))
    if (last - first) // stride + 1 != count:
        raise JaxrlError("this Slurm array's indices are not evenly spaced, so give each task its shard as i/n")
    return Shard((task - first) // stride, count)


def _cgroups(controller: str) -> list[Path]:
    """The folders of this process's control group and of its ancestors, any of which may set a limit."""
    folders = []
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                folders += [_CGROUP / controllers / part for part in (group, *group.parents)]
    return folders


def _numbers(path: Path) -> list[int]:
    try:
        return [int(word) for word in path.read_text().split() if word.isdigit()]
    except OSError:
        return []
