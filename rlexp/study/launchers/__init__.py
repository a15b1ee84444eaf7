"""Ways to run many jobs, each in a process of its own: on this machine, on Ray, or through Slurm."""

from rlexp.study.launchers.local import Local
from rlexp.study.launchers.ray_cluster import Ray
from rlexp.study.launchers.submitit_jobs import Submitit
from rlexp.study.launchers.task import Launcher, Task

__all__ = ["Launcher", "Local", "Ray", "Submitit", "Task"]
