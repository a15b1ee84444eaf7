"""`rlexp resume`."""

from dataclasses import replace
from pathlib import Path

from rlexp.cli.arguments import location_and_keys
from rlexp.core.version import IMPORTED_AT

USAGE = """\
rlexp resume RUN_OR_SWEEP [key=value ...]

Continues from the newest complete checkpoint, and ends as a run that was never stopped would.

  steps=2e5          extends a finished run; schedules hold their last value
  device=cpu         and threads, engine, max_*, eval.*, test.*, checkpoint.*, logger, callbacks
  algo.learning_rate and the other rates, batch sizes and update counts

A change that would make the saved state meaningless, such as algo.net_arch, is refused.
"""


def main(arguments: list[str]) -> int:
    from rlexp.config import runs, sweeps

    location, words, config_dir = location_and_keys("resume", arguments, "a run's folder, or `latest`")
    request = replace(runs.Request.of(["rlexp", "resume", location], words, config_dir), began=IMPORTED_AT)
    if (Path(location) / sweeps.FILE_NAME).exists():
        return int(any(job.status != "finished" for job in sweeps.resume_sweep(Path(location), request)))
    runs.resume(location, request)
    return 0
