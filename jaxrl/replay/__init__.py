"""Replay buffers as pure functions of a pytree."""

from jaxrl.replay.prioritized import PrioritizedReplay
from jaxrl.replay.uniform import Replay, ReplayState, Sample

__all__ = ["PrioritizedReplay", "Replay", "ReplayState", "Sample"]
