"""`kill -9` at any instant costs only the steps since the last checkpoint."""

import contextlib
import itertools
import random
import signal
import time
from pathlib import Path

import pytest

import rlexp
from tests.support.forks import Process, wait_for
from tests.support.running import rows, train
from tests.support.stopping import KillAtWrite, WaitAt, assert_same_run, callbacks, cells, checkpoint_steps, part, words


def unfinished_writes(folder):
    return list(Path(folder).glob(".*.partial"))


def kill_at(step, *arguments):
    Path("waited").unlink(missing_ok=True)
    process = Process(*arguments, callbacks(part(WaitAt, step=step)))
    process.until(Path("waiting").exists)
    process.send(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    Path("waiting").unlink()


def test_the_csv_survives_kills_before_its_first_row_and_between_checkpoints():
    overrides = words("dqn", "checkpoint.every_steps=50")
    kill_at(4, *overrides, "out=run")
    assert (rows("run"), checkpoint_steps("run")) == ([], [])
    kill_at(146, "resume", "run")
    assert (rows("run")[-1]["time/total_timesteps"], checkpoint_steps("run")) == (144, [50, 100])
    with open("run/progress.csv", "a") as file:
        file.write("146,7,0.2")
    rlexp.resume("run")

    header, *lines = cells("run")
    steps = [int(line[0]) for line in lines]
    assert steps == sorted(set(steps))
    assert [line[header.index("eval/mean_reward")] != "" for line in lines[:4]] == [False, False, False, True]
    train(*overrides, "out=unbroken")
    assert_same_run("unbroken", "run")


def test_a_kill_at_each_write_of_a_run():
    """Each file is killed just before it would replace the old one, in turn, until a run gets through."""
    overrides = words("dqn", "checkpoint.every_steps=120", "checkpoint.keep=1", "eval.every_steps=100")
    train(*overrides, "out=unbroken")
    for write in range(1, 100):
        hook = callbacks(part(KillAtWrite, number=write))
        if Process(*overrides, hook, f"out=run{write}").wait() == 0:
            break
        assert unfinished_writes(f"run{write}")
        rlexp.resume(f"run{write}", "callbacks=[]")
        assert_same_run("unbroken", f"run{write}")
        assert not unfinished_writes(f"run{write}")
    assert 8 < write < 99


@pytest.mark.slow
def test_a_hundred_kills_at_random_moments():
    chance, kills, during_a_write, runs = random.Random(0), 0, 0, 0
    for algo in itertools.cycle(["rainbow", "sac", "ppg", "td3"]):
        overrides = words(algo, "steps=2000", "checkpoint.every_steps=70", "eval.every_steps=300", "resume=auto")
        train(*overrides, f"out={algo}")
        folder = Path(f"killed{(runs := runs + 1)}")
        while True:
            saved = checkpoint_steps(folder)
            process = Process(*overrides, f"out={folder}")
            _wait_for_a_random_moment(process, folder, saved, chance)
            process.send(signal.SIGKILL)
            if process.wait() == 0:
                break
            assert process.wait() == -signal.SIGKILL, process.output
            assert checkpoint_steps(folder)[-1:] >= saved[-1:]
            kills += 1
            during_a_write += bool(unfinished_writes(folder))
        assert_same_run(algo, folder)
        assert not unfinished_writes(folder) and not (folder / "damaged").exists()
        if kills >= 100 and during_a_write >= 10:
            break
    print(f"{kills} kills in {runs} runs, {during_a_write} of them during a write")


def _wait_for_a_random_moment(process, folder, saved, chance):
    moment = chance.choice(["starting", "training", "training", "saving", "saving"])
    if moment == "starting":
        time.sleep(chance.uniform(0, 0.6))
        return
    wait_for(lambda: checkpoint_steps(folder) != saved or process.ended)
    time.sleep(chance.uniform(0, 0.15))
    while moment == "saving" and not process.ended:
        with contextlib.suppress(FileNotFoundError):  # the write ended while it was being looked at
            if any(folder.glob(".*.partial/step-*")):
                return
