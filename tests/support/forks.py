"""The real command in a process of its own, without paying for its imports each time.

A server imports everything once and forks a child for each command. Running this module is that server.
"""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path


def wait_for(condition, seconds=300):
    """The limit is only there to end a test that would hang."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)
    return result


class Process:
    """`rlexp *arguments`, started in the current folder. `terminal` is a device for its output."""

    def __init__(self, *arguments, terminal=None, environment=None, largest_file=None):
        self._file = tempfile.NamedTemporaryFile(prefix="rlexp-output-")  # noqa: SIM115
        self._code = None
        self.pid = _ask(
            arguments=[str(argument) for argument in arguments],
            folder=os.getcwd(),
            output=terminal or self._file.name,
            environment=environment or {},
            largest_file=largest_file,
        )

    @property
    def output(self):
        """Both streams so far."""
        return Path(self._file.name).read_text(encoding="utf-8")

    @property
    def ended(self):
        if self._code is None:
            self._code = _ask(poll=self.pid)
        return self._code is not None

    def wait(self):
        """The exit code, or minus the signal that killed it."""
        wait_for(lambda: self.ended)
        return self._code

    def until(self, condition):
        wait_for(lambda: condition() or self.ended)
        assert condition(), self.output

    def send(self, number):
        if self._code is None:  # until it has been polled, no other process can get its id
            os.kill(self.pid, number)


def run(*arguments, **options):
    """Run a command that must succeed, and return what it printed."""
    process = Process(*arguments, **options)
    assert process.wait() == 0, process.output
    return process.output


@functools.cache
def _server():
    # Without -P, the modules in the first test's folder would hide those of later tests.
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def _ask(**request):
    print(json.dumps(request), file=_server().stdin, flush=True)
    return json.loads(_server().stdout.readline())


def _serve():
    from rlexp.core import own_code
    from tests.support.running import small, train

    own_code.NOT_THE_USERS.add("tests")
    with tempfile.TemporaryDirectory() as folder:  # capturing a first graph imports much of PyTorch
        os.chdir(folder)
        train(*small("sac"), "steps=0", "seed=999")
        os.chdir("/")
    children = set()
    for line in sys.stdin:
        request = json.loads(line)
        if "poll" in request:
            ended, status = os.waitpid(request["poll"], os.WNOHANG)
            children.discard(ended)
            answer = os.waitstatus_to_exitcode(status) if ended else None
        elif answer := os.fork():
            children.add(answer)
        else:
            os._exit(_become_the_command(**request))
        print(json.dumps(answer), flush=True)
    for pid in children:  # those of a test that failed half-way
        os.kill(pid, signal.SIGKILL)


def _become_the_command(arguments, folder, output, environment, largest_file):
    import resource

    from rlexp.cli.main import command

    try:
        os.chdir(folder)
        os.environ.update(environment)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for descriptor in (1, 2):
            os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY), descriptor)
        if largest_file:
            resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
        sys.argv = ["rlexp", *arguments]
        return command()
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        with contextlib.suppress(OSError):
            sys.stdout.flush()


if __name__ == "__main__":
    _serve()
