"""A real one-node Slurm, configured in a temporary folder.

Slurm's programs listen on every address, so `python -m tests.support.real_slurm COMMAND…` is for a network namespace
that has loopback alone. It starts the daemons, runs the command, and stops them.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.sweeping import wait_until

MARK = "RLEXP_TESTS_OWN_SLURM"  # an environment variable, so that no test takes a real cluster for this one
ISOLATED = ["unshare", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
_PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "unshare", "ip")
_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}
SlurmdSpoolDir={home}
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
SlurmctldLogFile={home}/slurmctld.log
SlurmdLogFile={home}/slurmd.log
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=32000
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
"""


def is_available():
    return (
        all(map(shutil.which, _PROGRAMS)) and subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0
    )


def _run(command):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "this needs a network namespace of its own"
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone does not count as an address.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    socket.sethostname("localhost")
    with tempfile.TemporaryDirectory(prefix="slurm") as home, contextlib.ExitStack() as daemons:

        def start(*words):
            daemon = daemons.enter_context(subprocess.Popen(words, stderr=subprocess.DEVNULL))
            daemons.callback(daemon.terminate)

        Path(home, "slurm.conf").write_text(_CONFIG.format(home=home))
        Path(home, "munge.key").write_bytes(os.urandom(128))
        os.environ.update({"SLURM_CONF": f"{home}/slurm.conf", MARK: "1"})
        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        start("munged", "--foreground", "--force", *(f"--{flag}={home}/munge.{end}" for flag, end in files.items()))
        wait_until(Path(home, "munge.socket").exists)
        start("slurmctld", "-D")
        start("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: b"idle" in subprocess.run(["sinfo"], capture_output=True).stdout)
        return subprocess.run(command).returncode


if __name__ == "__main__":
    sys.exit(_run(sys.argv[1:]))
