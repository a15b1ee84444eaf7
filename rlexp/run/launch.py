"""A run from start to end: build it, claim its folder, execute it, and record how it ended."""

import contextlib
import errno
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from rlexp.core.errors import Interrupted, RequestError, RlexpError, RunError
from rlexp.core.files import write_json, write_text
from rlexp.core.progress import Progress
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed
from rlexp.loggers import RunInfo
from rlexp.loggers.terminal import Terminal
from rlexp.run import folder as files
from rlexp.run import monitor
from rlexp.run.assembly import Backend, build_evaluator, build_loop
from rlexp.run.budget import point_out_idle_steps
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.clock import Clock
from rlexp.run.hardware import choose_device, using
from rlexp.run.messages import Messages
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.run import Run
from rlexp.run.summary import Result, closing_lines, git_commit, resume_command, versions
from rlexp.run.superseded import final_policy_steps, keep_what_is_further_on
from rlexp.run.timetable import Timetable

log = logging.getLogger(__name__)

_DISK_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def launch(
    plan: Plan,
    folder: Path,
    *,
    continuing: bool,
    began: float,
    backend: Backend = build_loop,
    check_saved_config: Callable[[dict[str, Any]], None] = lambda config: None,
) -> Result:
    """A new run writes nothing until every part of it has been built. `began` is a `perf_counter` reading."""
    settings = plan.settings
    terminal = Terminal(settings.limits.steps, settings.log.verbose)
    device = choose_device(settings.device, plan.host_only)
    with ExitStack() as stack:
        messages = stack.enter_context(Messages(terminal))
        named, folder = folder, folder.absolute()  # some simulators change the current folder
        stack.enter_context(contextlib.chdir(Path.cwd()))
        checkpoint = earlier = None
        if continuing:
            stack.enter_context(files.claimed(named))
            earlier, checkpoint = files.read_summary(named), Checkpoints(named).load_newest()
            if checkpoint is None and earlier is not None and earlier["status"] == "finished":
                raise RequestError(
                    f"{named} has no checkpoint to extend. Start a new run from its policy with init_from=."
                )
            if checkpoint is not None:
                check_saved_config(checkpoint["config"])
        else:
            files.refuse_if_taken(named)
            if settings.log.monitor_every:  # other programs write a file of this name too
                files.refuse_if_present(named / monitor.FILE_NAME)

        stack.enter_context(using(device))
        stack.enter_context(GLOBAL_GENERATORS.seeded(derive_seed(settings.seed, "global")))
        progress, clock = Progress(plan.horizon), Clock(began)
        with _within_memory():
            trainer = backend(plan, progress, device, stack, checkpoint is not None)
        timetable = Timetable(plan, progress, clock)
        scored = timetable.evaluates or settings.test.episodes
        evaluator = build_evaluator(plan, trainer.policy, stack) if scored else None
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

        with run.signals, _recorded(run, messages, continuing):
            extended = earlier is not None and earlier["status"] == "finished"
            warned = point_out_idle_steps(plan, progress.steps if extended else 0, continuing)
            run.execute()
            if progress.steps and not (warned or trainer.facts()["updates"]):  # another limit came first, say
                log.warning(f"The run ended at step {progress.steps:,}, before its first update. Let it go on longer.")
        summary = files.read_summary(folder) or _summary(run, "finished")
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
        run.best_return = PolicyFile.read(run.folder / files.BEST_POLICY).about.get("eval_return")
    if earlier is not None and steps:
        now = run.trainer.facts() | versions()
        before = earlier | earlier.get("versions", {})
        keys = ("device", "engine", "threads", "rlexp", "torch", "numpy", "gymnasium", "llvmlite", "onnxruntime")
        if changed := [
            f"{key} {before[key]} → {now[key]}"
            for key in keys
            if before.get(key, now.get(key)) != now.get(key, before.get(key))
        ]:
            log.warning(
                f"The run goes on with {', '.join(changed)}, so its last bits may differ from an unbroken one's."
            )


@contextlib.contextmanager
def _recorded(run: Run, messages: Messages, continuing: bool) -> Iterator[None]:
    """Keep `summary.json` and the loggers true to what becomes of the run."""
    plan, folder, commit = run.plan, run.folder, git_commit()
    command = ((files.read_summary(folder) or {}) if continuing else {}).get("command", plan.command)

    def summarise(status: str, error: str | None = None) -> dict[str, Any]:
        return _summary(run, status) | {"error": error, "command": command, "git_commit": commit}

    status, exit_code, error_text = "failed", 1, None
    try:
        # The summary first: were the config to change alone, an extended run would still look finished.
        if continuing:
            write_json(folder / files.SUMMARY, summarise("running"))
        write_text(folder / files.CONFIG, plan.config_text)
        write_json(folder / files.SUMMARY, summarise("running"))
        run.after_save.append(lambda: write_json(folder / files.SUMMARY, summarise("running")))
        files.remember_as_latest(folder)
        messages.also_write_to(folder / files.LOG)
        log.info(_opening_lines(run, continuing))
        group = files.slug(f"{plan.algo_name}-{plan.env.id}")
        resumed_after = run.logger.last_x if continuing else None
        run.logger.open(
            RunInfo(
                folder=folder, config=plan.config, group=group, x_axis=run.logger.x_axis, resumed_after=resumed_after
            )
        )
        yield
        write_json(folder / files.SUMMARY, summarise("finished"))
        status, exit_code = "finished", 0
    except KeyboardInterrupt as interrupt:
        status, exit_code = "interrupted", interrupt.exit_code if isinstance(interrupt, Interrupted) else 130
        log.debug(str(interrupt))
        raise
    except BaseException as error:
        error_text = str(error) if isinstance(error, RlexpError) else f"{type(error).__name__}: {error}"
        log.debug(f"The run failed: {error_text}", exc_info=True)
        if isinstance(error, OSError) and isinstance(error.filename, str) and Path(error.filename).parent == folder:
            remedy = "Make room" if error.errno in _DISK_FULL else "Mend that"
            then = f": {resume_command(run.named)}" if (folder / files.CONFIG).exists() else " start the run again."
            raise RunError(f"Cannot write {error.filename}: {error.strerror}. {remedy}, then{then}") from error
        raise
    finally:
        summary = summarise(status, error_text)
        if status != "finished":
            with contextlib.suppress(OSError):
                write_json(folder / files.SUMMARY, summary)
        run.logger.close(summary, exit_code)


def _summary(run: Run, status: str) -> dict[str, Any]:
    plan = run.plan
    return {
        "format": files.SUMMARY_FORMAT,
        "status": status,
        "algo": plan.algo_name,
        "env": plan.env.id,
        "seed": plan.settings.seed,
        "backend": plan.settings.backend,
        "steps": run.progress.steps,
        "episodes": run.progress.episodes,
        **run.trainer.facts(),
        "stopped_by": run.timetable.stopped_by,
        "test_return_mean": run.test_scores.get("mean_reward"),
        "test_return_std": run.test_scores.get("std_reward"),
        "best_eval_return_mean": run.best_return,
        "seconds": run.clock.seconds(),
        "versions": versions(),
    }


def _opening_lines(run: Run, continuing: bool) -> str:
    plan, facts = run.plan, run.trainer.facts()
    ratio = facts.get("updates_per_step")
    threads = f"{facts['threads']} thread{'s' * (facts['threads'] > 1)}"
    where = f"Resuming {run.named} from step {run.progress.steps:,}" if continuing else f"Writing to {run.named}"
    offline = f"{run.progress.offline_total:,} updates on the data set, " if run.progress.offline_total else ""
    return (
        f"{plan.algo_name} on {plan.env.id}, seed {plan.settings.seed}, {offline}{plan.settings.limits.steps:,} steps, "
        f"{plan.preset_note}\n"
        f"{facts['engine']} on {facts['device']}, {threads}"
        + ("" if ratio is None else f", {ratio:.3g} updates per environment step")
        + "".join(f"\n{line}" for line in _ways_of_running(facts.get("graphs", {})))
        + f"\n{where}"
    )


def _ways_of_running(graphs: dict[str, dict[str, Any]]) -> list[str]:
    labels: dict[tuple[str, str | None], list[str]] = {}
    for label, replay in graphs.items():
        labels.setdefault((replay["way"], replay["reason"]), []).append(label)
    return [
        f"{way[0].upper()}{way[1:]} runs {', '.join(names)}" + (f", because {reason}" if reason else "")
        for (way, reason), names in labels.items()
    ]
