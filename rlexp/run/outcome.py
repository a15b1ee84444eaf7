"""How a run ends, and the record of that in `summary.json`."""

import contextlib
import errno
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rlexp.core import live
from rlexp.core.errors import BadEnvValueError, Interrupted, RlexpError, RunError
from rlexp.core.files import write_json, write_text
from rlexp.core.fingerprints import fingerprints
from rlexp.loggers import RunInfo
from rlexp.run import folder as files
from rlexp.run.checkpoints import Checkpoints
from rlexp.run.code import Recorder
from rlexp.run.evaluation import Abandoned
from rlexp.run.messages import Messages
from rlexp.run.run import Run
from rlexp.run.summary import git_state, resume_command, versions
from rlexp.run.watchdog import EnvStuck

log = logging.getLogger(__name__)

_DISK_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


@contextlib.contextmanager
def finishing(run: Run) -> Iterator[None]:
    """Start the run, and finish it after the loop. Raises `Interrupted` after saving, if a signal asked it to stop."""
    saved = None
    with _watched(run):
        try:
            run.start()
            yield
            run.clock.end_loop()
            if not run.signals.received:
                run.trainer.require_finite()
                run.scorer.policy_file().write(run.folder / files.FINAL_POLICY)
                # This checkpoint comes before the last row, so an extended run's log is that of an unbroken one.
                saved = run.save()
                run.finish()
                return
        except Abandoned:
            run.clock.end_loop()
        except BadEnvValueError as error:
            run.trainer.require_finite()  # a NaN action is the symptom of an earlier NaN loss
            steps = run.progress.steps
            when = f"{steps:,} in evaluation" if run.scorer.is_playing else f"{steps + run.plan.env.n_envs:,}"
            raise RunError(f"At step {when}, {error}. Mend the environment or its wrappers.") from error
        unsaved = "" if (run.save() if saved is None else saved) else ", which could not be saved"
    message = f"Interrupted at step {run.progress.steps:,}{unsaved}. To continue: {resume_command(run.named)}"
    raise Interrupted(run.signals.received, message)


@contextlib.contextmanager
def _watched(run: Run) -> Iterator[None]:
    try:
        with contextlib.closing(run.watchdog):
            yield
    except EnvStuck as stuck:
        kept = Checkpoints(run.folder).oldest_first()
        then = f"Its last checkpoint, {kept[-1].name}, is kept. To continue" if kept else "To start it again"
        raise Interrupted(
            run.signals.received,
            f"Interrupted at step {run.progress.steps:,}, which could not be saved: {stuck} "
            f"(checkpoint.grace_seconds). {then}: {resume_command(run.named)}",
        ) from None


@contextlib.contextmanager
def recorded(run: Run, messages: Messages, continuing: bool) -> Iterator[None]:
    """Keep `summary.json` and the loggers true to what becomes of the run."""
    plan, folder, git = run.plan, run.folder, git_state()
    code = Recorder(folder, run.progress, plan.settings.log.code_megabytes * 1e6)
    earlier = (files.read_summary(folder) or {}) if continuing else {}
    origin = {"command": earlier.get("command", plan.command)}
    origin["live_hashes"] = earlier.get("live_hashes") or fingerprints(plan.config)

    def summarise(status: str, error: str | None = None) -> dict[str, Any]:
        return summary_of(run, status) | {"error": error} | origin | git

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
        code.begin()
        run.now_and_then.append(code.look)
        run.after_save.insert(0, code.look)
        group = files.slug(f"{plan.algo_name}-{plan.env.id}")
        x_axis, after = run.logger.x_axis, run.logger.last_x if continuing else None
        run.logger.open(RunInfo(folder=folder, config=plan.config, group=group, x_axis=x_axis, resumed_after=after))
        try:
            yield
        finally:
            code.look(thorough=True)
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


def summary_of(run: Run, status: str) -> dict[str, Any]:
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
        **({"offline_total": run.progress.offline_total} if run.progress.offline_total else {}),
        "stopped_by": run.timetable.stopped_by,
        "test_return_mean": run.scorer.test_scores.get("mean_reward"),
        "test_return_std": run.scorer.test_scores.get("std_reward"),
        "best_eval_return_mean": run.scorer.best_return,
        "seconds": run.clock.seconds(),
        "versions": versions(),
        "live_objects": dict(map(live.key_and_name, live.labels_in(plan.config))),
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
        f"{plan.vector_note}\n"
        f"{facts['engine']} on {facts['device']}, {threads}"
        + ("" if ratio is None else f", {ratio:.3g} updates per environment step")
        + "".join(f"\n{line}" for line in _ways_of_running(facts.get("graphs", {})))
        + "".join(f"\n{line}" for line in (_live_objects(run), plan.only_instance_note, where) if line)
    )


def _live_objects(run: Run) -> str:
    if not (labels := live.labels_in(run.config)):
        return ""
    return (
        f"config.yaml cannot repeat what came from Python: {live.described(labels)}. In another session, pass those "
        "again to rlexp.resume, load_policy and evaluate."
    )


def _ways_of_running(graphs: dict[str, dict[str, Any]]) -> list[str]:
    labels: dict[tuple[str, str | None], list[str]] = {}
    for label, replay in graphs.items():
        labels.setdefault((replay["way"], replay["reason"]), []).append(label)
    return [
        f"{way[0].upper()}{way[1:]} runs {', '.join(names)}" + (f", because {reason}" if reason else "")
        for (way, reason), names in labels.items()
    ]
