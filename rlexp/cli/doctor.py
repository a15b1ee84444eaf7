"""`rlexp doctor`."""

from collections.abc import Iterator
from contextlib import contextmanager

from rlexp.core.errors import RequestError, RlexpError, RunError

USAGE = """\
rlexp doctor

Checks this installation in under a minute, and leaves no files. It prints versions and devices, checks on each
device that captured updates match eager ones and that a resume is exact, and says which device trains a small
and a large network faster. The exit code is 1 if a check fails.
"""


def main(arguments: list[str]) -> int:
    if arguments:
        raise RequestError(f"`rlexp doctor` takes no arguments, and got {arguments[0]}. It checks every device.")
    from rlexp.commands import doctor

    print(", ".join(f"{name} {version}" for name, version in doctor.versions().items()))
    devices, failed = doctor.devices(), list[str]()
    with doctor.leaving_no_files():
        for device, description in devices.items():
            print(f"\n{device}: {description}", flush=True)
            for claim, check in doctor.CHECKS.items():
                with _noting_failure(claim, device, failed):
                    check(device)
                    print(f"  ok      {claim}", flush=True)

        timed: dict[str, str] = {}  # of several GPUs of one model, the first that passed
        for device, description in devices.items():
            if device not in failed:
                timed.setdefault(description, device)
        print("\nSteps per second of SAC on Pendulum" if timed else "", flush=True)
        for network in doctor.NETWORKS:
            speeds = {}
            for device in timed.values():
                with _noting_failure(f"a {network} network trains on {device}", device, failed):
                    speeds[device] = doctor.steps_per_second(device, network)
            if speeds:
                print(f"  {network} network: {_ranking(speeds)}", flush=True)
    if failed:
        raise RunError(f"A check failed on {' and '.join(dict.fromkeys(failed))}. Its line above gives the cause.")
    return 0


@contextmanager
def _noting_failure(claim: str, device: str, failed: list[str]) -> Iterator[None]:
    """A broken driver can raise anything, and the other checks should still be made."""
    try:
        yield
    except Exception as error:
        failed.append(device)
        cause = str(error) if isinstance(error, RlexpError) else f"{type(error).__name__}: {error}"
        print(f"  FAILED  {claim}: {cause}", flush=True)


def _ranking(speeds: dict[str, float]) -> str:
    figures = ", ".join(f"{device} {speed:,.0f}" for device, speed in speeds.items())
    return figures if len(speeds) == 1 else f"{figures}; device={max(speeds, key=speeds.__getitem__)} is faster"
