"""Options for XLA. They go on the runner's own compiles alone: a `jit` that carries options cannot run in a user's."""

from typing import Any

from jaxrl.kernels.switch import are_plain

FAST_ON_A_CPU: dict[str, Any] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_cpu_copy_insertion_use_region_analysis": True,  # a branch that changes nothing then copies nothing
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",  # reused buffers stay in the cache
    "xla_disable_hlo_passes": ",".join(
        [
            "cse_barrier_expander",  # our barriers must outlast fusion
            "small-while-loop-hoisting",  # it makes a tiny loop one kernel, which cannot hold a barrier
            "cpu-parallel-task-assigner",  # each kernel stays on its worker's core
        ]
    ),
}


def options_for(platform: str) -> dict[str, Any]:
    if platform == "gpu":
        return {"xla_gpu_deterministic_ops": True}  # no trick: exact resuming needs it
    return {} if are_plain() else FAST_ON_A_CPU
