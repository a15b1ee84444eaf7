"""Eight equal runs of the main job, one at a time and two at a time. Each time is the whole command's."""

from statistics import median

from machine import command_seconds, describe

SWEEP = ["-m", "algo=sac", "env=Pendulum", "seed=range(8)"]


def main() -> None:
    print(describe("rlexp"))
    turns = [[command_seconds(*SWEEP, f"jobs={jobs}") for jobs in (1, 2)] for _ in range(3)]
    one, two = (median(times) for times in zip(*turns, strict=True))
    print(f"Eight runs: {one:.1f} s at jobs=1, {two:.1f} s at jobs=2: {one / two:.2f}×")


if __name__ == "__main__":
    main()
