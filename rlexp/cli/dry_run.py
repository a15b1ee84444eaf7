"""What `--dry-run` prints."""

import sys

from rlexp.buffers.placement import host_memory
from rlexp.cli.tables import duration, size, table
from rlexp.commands.dry_run import MOST_TRIALS, Forecast, Planned
from rlexp.commands.jobs import steps_of
from rlexp.study.report.wording import counted


def show(forecast: Forecast) -> int:
    """Returns the exit code."""
    jobs = forecast.jobs
    print("", *table(list(map(_row, jobs)), right=("runs", "steps", "time", "memory")), "", sep="\n")
    count = sum(job.runs for job in jobs if job.left and not job.error)
    at_once = f", {forecast.at_once} at once" if min(count, forecast.at_once) > 1 else ""
    roughly = "at least" if any(job.cost and job.cost.is_a_floor for job in jobs) else "about"
    print(
        f"{counted(count, 'run')} to train{at_once}: {roughly} {duration(forecast.seconds)} and {size(forecast.bytes)}."
    )
    if any(job.is_borrowed for job in jobs):
        print(f"Only {MOST_TRIALS} settings were tried. A ~ marks figures from the same algorithm and environment.")
    if forecast.bytes > host_memory():
        print(f"Warning: this machine has {size(host_memory())}. Lower jobs or buffer.capacity.", file=sys.stderr)
    failing = sum(job.error is not None for job in jobs)
    print(f"{counted(failing, 'run')} would fail. " * bool(failing) + "Nothing was written.")
    return int(bool(failing))


def _row(job: Planned) -> dict[str, str]:
    mark = "" if job.cost is None else "~" if job.is_borrowed else ">" if job.cost.is_a_floor else ""
    state = "finished already" if not job.left else f"goes on from {1 - job.left:.0%}" if job.left < 1 else ""
    return {
        "run": str(job.folder),
        "runs": f"{job.runs:,}" if job.runs > 1 else "",
        "steps": f"{steps_of(job.config):,}" if job.config else "",
        "time": mark + duration(job.seconds) if job.cost else "",
        "memory": size(job.cost.bytes) if job.cost else "",
        "note": f"fails: {job.error.splitlines()[-1]}" if job.error else state,
    }
