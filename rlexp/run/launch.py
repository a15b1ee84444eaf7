"""A run from start to end: build it, claim its folder, and go through the loop."""

import contextlib
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

from rlexp.core import live, own_code
from rlexp.core.errors import Interrupted, RequestError
from rlexp.core.progress import Progress
from rlexp.core.state import Tree
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed
from rlexp.loggers.terminal import Terminal
from rlexp.run import code, monitor
from rlexp.run import folder as files
from rlexp.run.assembly import Backend, build_evaluator
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.clock import Clock
from rlexp.run.hardware import choose_device, using
from rlexp.run.messages import Messages
from rlexp.run.outcome import finishing, recorded, summary_of
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.result import Result
from rlexp.run.run import Run
from rlexp.run.setting_warnings import point_out_idle_steps
from rlexp.run.summary import closing_lines, versions
from rlexp.run.superseded import final_policy_steps, keep_what_is_further_on
from rlexp.run.timetable import Timetable

log = logging.getLogger(__name__)


def launch(
    plan: Plan, backend: Backend, folder: Path, began: float, check_saved: Callable[[Tree], None] | None = None
) -> Result:
    """A new run writes nothing until every part of it has been built. `began` is a `perf_counter` reading.

    A run that is in the folder already goes on if `check_saved` is given, and accepts its checkpoint's config.
    """
    settings, continuing = plan.settings, check_saved is not None
    terminal = Terminal(settings.limits.steps, settings.log.verbose)
    device = choose_device(settings.device, plan.host_only)
    with ExitStack() as stack:
        stack.enter_context(own_code.including(own_code.loaded()))  # read now, since building takes a while
        messages = stack.enter_context(Messages(terminal))
        named, folder = folder, folder.absolute()  # some simulators change the current folder
        stack.enter_context(contextlib.chdir(Path.cwd()))
        checkpoint = earlier = None
        if check_saved is not None:
            stack.enter_context(files.claimed(named))
            earlier, checkpoint = files.read_summary(named), Checkpoints(named).load_newest()
            if checkpoint is None and earlier is not None and earlier["status"] == "finished":
                raise RequestError(
                    f"{named} has no checkpoint to extend. Start a new run from its policy with init_from=."
                )
            if checkpoint is not None:
                check_saved(checkpoint["config"])
        else:
            files.refuse_if_taken(named)
            if code.CodeRecord.read(named) is None:  # other programs write files of these names too
                files.refuse_if_present(named / code.FILE_NAME)
            if settings.log.monitor_every:
                files.refuse_if_present(named / monitor.FILE_NAME)

        stack.enter_context(using(device))
        stack.enter_context(GLOBAL_GENERATORS.seeded(derive_seed(settings.seed, "global")))
        progress, clock = Progress(plan.horizon), Clock(began)
        with _within_memory():
            trainer = backend.build(plan, progress, device, stack, checkpoint is not None)
        timetable = Timetable(plan, progress, clock)
        evaluator = cache(partial(build_evaluator, plan, trainer, stack))
        if (timetable.evaluates or settings.test.episodes) and not plan.only_instance_note:
            evaluator()
        run = Run(plan, folder, named, progress, clock, timetable, trainer, evaluator, terminal)
        if checkpoint is not None:
            run.load_state_dict(checkpoint)
            checkpoint.clear()  # frees the file's copy of the buffer
        if continuing:
            _take_up(run, earlier)
        else:
            stack.enter_context(files.claimed(folder))
            files.refuse_if_taken(folder)  # another process may have got there while this one was building
        files.tidy(folder)
        live.remember(folder)

        with run.signals, recorded(run, messages, continuing):
            extended = earlier is not None and earlier["status"] == "finished"
            warned = point_out_idle_steps(plan, progress.steps if extended else 0, continuing)
            with finishing(run):
                backend.loop(trainer, run)
            if progress.steps and not (warned or trainer.facts()["updates"]):  # another limit came first, say
                log.warning(f"The run ended at step {progress.steps:,}, before its first update. Let it go on longer.")
        summary = files.read_summary(folder) or summary_of(run, "finished")
        log.info(closing_lines(summary, named, settings.test.episodes))
        if run.signals.received:  # too late to stop this run, but a sweep or a script must not start the next
            raise Interrupted(run.signals.received, "Interrupted, after the run had finished.")
        return Result(summary, named)


@contextlib.contextmanager
def _within_memory() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not (isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", str(error))):
            raise
        size = re.search(r"allocate ([\d.]+ \w+)", str(error))
        raise RequestError(
            f"The networks or a batch do not fit in memory{f' (one array needs {size[1]})' if size else ''}. "
            "Lower algo.net_arch or algo.batch_size, or give the environment a smaller observation."
        ) from error


def _take_up(run: Run, earlier: dict[str, Any] | None) -> None:
    steps, wanted = run.progress.steps, run.plan.settings.limits.steps
    finished_at = earlier["steps"] if earlier is not None and earlier["status"] == "finished" else 0
    if (taken := max(steps, finished_at, final_policy_steps(run.folder))) >= wanted + run.plan.env.n_envs:
        raise RequestError(f"steps={wanted} is behind {run.named}, which has taken {taken:,}. Ask for more.")
    keep_what_is_further_on(run, earlier)
    with contextlib.suppress(RequestError):  # without the file, the next evaluation writes it anew
        run.scorer.best_return = PolicyFile.read(run.folder / files.BEST_POLICY).about.get("eval_return")
    if earlier is not None and steps:
        now = run.trainer.facts() | versions()
        before = earlier | earlier.get("versions", {})
        keys = ("device", "engine", "threads", "rlexp", "torch", "numpy", "gymnasium", "llvmlite", "onnxruntime")
        changed = [key for key in keys if key in before and key in now and before[key] != now[key]]
        if changes := ", ".join(f"{key} {before[key]} → {now[key]}" for key in changed):
            log.warning(f"The run goes on with {changes}, so its last bits may differ from an unbroken one's.")
