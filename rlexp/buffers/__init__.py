"""Buffers. Each chooses rows on the host with `draw`, and gathers them where they are stored with `sample`."""

from rlexp.buffers.demonstrations import Demonstrations
from rlexp.buffers.prioritized import PrioritizedReplay
from rlexp.buffers.replay import Replay
from rlexp.buffers.rollout import Rollout
from rlexp.buffers.table import Layout, Source, Table

__all__ = ["Demonstrations", "Layout", "PrioritizedReplay", "Replay", "Rollout", "Source", "Table"]
