"""Replay buffers as pure functions of a pytree."""

from jaxrl.replay.prioritized import PrioritizedReplay as PrioritizedReplay
from jaxrl.replay.uniform import Replay as Replay
from jaxrl.replay.uniform import ReplayState as ReplayState
from jaxrl.replay.uniform import Sample as Sample
