"""Where metrics go: the terminal, `progress.csv`, TensorBoard and wandb."""

from rlexp.loggers.logger import Logger, Output, RunInfo

__all__ = ["Logger", "Output", "RunInfo"]
