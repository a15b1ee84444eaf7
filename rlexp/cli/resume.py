"""`rlexp resume`."""

from dataclasses import replace
from pathlib import Path

from rlexp.cli.arguments import location_and_keys
from rlexp.cli.search import closing_lines
from rlexp.core.version import IMPORTED_AT

USAGE = """\
rlexp resume RUN_OR_SWEEP [key=value ...]

Continues from the newest complete checkpoint, and ends as a run that was never stopped would.

  steps=2e5          extends a finished run; schedules hold their last value
  device=cpu         and threads, engine, max_*, eval.*, test.*, checkpoint.*, logger, callbacks
  notes=TEXT         and name and tags, which a finished run takes too
  algo.learning_rate and the other rates, batch sizes and update counts
  jobs=2             for a sweep or a search, which go back through their launcher

A change that would make the saved state meaningless, such as algo.net_arch, is refused.
"""


def main(arguments: list[str]) -> int:
    from rlexp.commands.resume import resume
    from rlexp.config.request import Request
    from rlexp.run.folder import SEARCH, SWEEP, find_run

    location, words, config_dirs = location_and_keys("resume", arguments, "a run's folder, or `latest`")
    request = replace(Request.of(["rlexp", "resume", location], words, config_dirs), began=IMPORTED_AT)
    # If the latest run was one of many, `latest` means them all.
    is_latest = location == "latest" and not Path(location).exists()
    for root in find_run(location).parents[:3] if is_latest else [Path(location).expanduser()]:
        if (root / SWEEP).exists():
            from rlexp.commands.sweep import resume_sweep

            return int(any(job.status != "finished" for job in resume_sweep(root, request)))
        if (root / SEARCH).exists():
            from rlexp.commands.search import resume_search

            print(closing_lines(*resume_search(root, request)))
            return 0
    resume(location, request)
    return 0
