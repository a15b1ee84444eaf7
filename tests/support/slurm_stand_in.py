"""Stand-ins for Slurm's commands, which run an array's jobs on this machine. Run as `THIS_FILE QUEUE COMMAND …`.

The folder QUEUE has a file with each job's state, and one with its process's id.
"""

import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path


def install(folder):
    """`folder` is then to be put on the PATH."""
    (folder / "queue").mkdir(parents=True)
    for name in ("sbatch", "srun", "squeue", "scancel", "scontrol"):
        words = [sys.executable, "-IS", __file__, str(folder / "queue"), name]
        (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (folder / name).chmod(0o755)


def _states():
    return {path.stem: path.read_text() for path in sorted(QUEUE.glob("*.state"))}


def _set(job, state):
    (scratch := QUEUE / f"{os.getpid()}.new").write_text(state)
    scratch.replace(QUEUE / f"{job}.state")


def sbatch(script):
    number, array = str(len(_states()) + 1), re.search(r"--array=0-(\d+)%(\d+)", Path(script).read_text())
    jobs = [f"{number}_{index}" for index in range(int(array[1]) + 1)] if array else [number]
    for job in jobs:
        _set(job, "PENDING")
    script, at_once = Path(script).read_text(), int(array[2]) if array else 1
    print(f"Submitted batch job {number}", flush=True)
    for lane in range(at_once):
        if not os.fork():
            os.setsid()
            for descriptor in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
            for job in jobs[lane::at_once]:
                _run(job, script)
            return


def _run(job, script):
    number, _, index = job.partition("_")
    variables = {"SLURM_JOB_ID": number, "JOB": job}
    variables |= {"SLURM_ARRAY_JOB_ID": number, "SLURM_ARRAY_TASK_ID": index} if index else {}
    variables["SLURM_CPUS_PER_TASK"] = re.search(r"--cpus-per-task=(\d+)", script)[1]
    while _states()[job] in ("PENDING", "REQUEUED"):
        _set(job, "RUNNING")
        time.sleep(0.05)  # for submitit to put the job's files in place, which it would otherwise wait a second for
        code = subprocess.run(["bash", "-c", script], env=os.environ | variables).returncode
        (QUEUE / f"{job}.pid").unlink()
        state = _states()[job]
        _set(job, {"RUNNING": "FAILED" if code else "COMPLETED", "COMPLETING": "CANCELLED"}.get(state, state))


def srun(_unbuffered, _output, output, _error, error, *command):
    (QUEUE / f"{os.environ['JOB']}.pid").write_text(str(os.getpid()))
    for descriptor, pattern in ((1, output), (2, error)):
        path = Path(re.sub("%A_%a|%j", os.environ["JOB"], pattern).replace("%t", "0"))
        path.parent.mkdir(exist_ok=True)
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    os.execv(command[0], command)


def squeue(*flags):
    print(*(f"{job} {state}" for job, state in _states().items()), sep="\n")


def scancel(target):
    for job, state in reversed(_states().items()):
        if target in (job, job.partition("_")[0]) and state in ("PENDING", "RUNNING"):
            _set(job, "CANCELLED" if state == "PENDING" else "COMPLETING")
            if state == "RUNNING" and (QUEUE / f"{job}.pid").exists():
                os.kill(int((QUEUE / f"{job}.pid").read_text()), signal.SIGTERM)


def scontrol(_requeue, job):
    _set(job, "REQUEUED")


if __name__ == "__main__":
    QUEUE = Path(sys.argv[1])
    globals()[sys.argv[2]](*sys.argv[3:])
