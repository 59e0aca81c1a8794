"""The training loop of one run: pure, with no I/O, and open to `jit`, `vmap` and `scan`."""

from jaxrl.training.loop import LoopState, Totals, advance, init, run

__all__ = ["LoopState", "Totals", "advance", "init", "run"]
