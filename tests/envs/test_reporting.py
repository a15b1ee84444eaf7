"""What environments report: their own metrics, info keys, violations and the monitor file."""

import csv
from pathlib import Path

import gymnasium
import pytest

import rlexp
from rlexp.core.errors import RequestError, RunError
from rlexp.run.callbacks import Callback
from tests.support.reporting import COUNTER, Listener
from tests.support.running import small, train
from tests.support.stopping import assert_same_run, callbacks, part, stop_at

BASE = [*small("a2c"), COUNTER, "steps=24", "log.every_steps=0"]
LISTENING = f"env.wrappers=[{part(Listener)}]"


def table(folder, name="progress.csv"):
    with open(Path(folder) / name, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("backend", ["rlexp", "sb3"])
def test_metrics_info_keys_and_violations_reach_training_and_evaluation(backend):
    words = ["env.info_keys=[cost]", "env.kwargs.extra={is_success:true}", "test.episodes=2", f"backend={backend}"]
    row = table(train(*BASE, *words).folder)[-1]
    expected = {"environment/t": 2, "debug/twice": 4, "rollout/cost": 6, "rollout/violation": 2}
    expected |= {"test/t": 2, "test/twice": 4, "test/cost": 6, "test/violation": 2}
    expected |= {"rollout/success_rate": 1, "test/success_rate": 1}
    assert {key: float(row[key]) for key in expected} == expected
    assert row["environment/phase"] == "p3"


def test_a_row_has_the_mean_since_the_last_row():
    logged = table(train(*BASE, "steps=12", "log.every_steps=4").folder)
    assert [float(row["environment/t"]) for row in logged] == [1.5, 2, 2.5]


def test_what_is_not_offered_is_left_out():
    header = table(train(*BASE, "env.kwargs.quiet=true", "test.episodes=1").folder)[0]
    assert not [key for key in header if key.endswith(("violation", "success_rate")) or "environment/" in key]


def test_unfit_metrics_are_passed_over_once_and_cannot_displace_the_runs_own(capsys):
    extra = "env.kwargs.extra={metrics:{a:nan,b:[1,2],c:1,time/total_timesteps:0,mean_reward:-1}}"
    result = train(*BASE, extra, "test.episodes=1")
    row = table(result.folder)[-1]
    assert (row["time/total_timesteps"], row["environment/c"], result.test_return_mean) == ("24", "1.0", 12)
    assert "environment/a" not in row and capsys.readouterr().err.count("Only a dictionary's finite numbers") == 1


@pytest.mark.parametrize(
    ("key", "message"),
    [("price", "has no price, which env.info_keys names .it has cost"), ("metrics", "no finite number")],
)
def test_a_chosen_key_must_be_there_and_be_a_number(key, message):
    with pytest.raises(RunError, match=f"At step 2, .*{message}"):
        train(*BASE, f"env.info_keys=[{key}]")


class Ends(Callback):
    seen = []  # noqa: RUF012

    def on_step(self, run, step):
        Ends.seen += [info["episode"] for info in step.infos if "episode" in info]


def test_the_monitor_averages_each_window_and_leaves_an_empty_one_blank():
    folder = train(*BASE, "steps=12", "env.info_keys=[cost]", "log.monitor_every=2", callbacks(part(Ends))).folder
    written = table(folder, "monitor.csv")
    times = [float(row.pop("t")) for row in written]
    full = {"r": "12.0", "l": "3.0", "cost": "6.0"}
    assert written == [dict.fromkeys(full, ""), full, full] and 0 < times[0] < times[1] < times[2]
    assert table(folder)[-1]["monitor/cost"] == "6.0"
    assert [(end["r"], end["l"], end["cost"], end["t"] > 0) for end in Ends.seen] == [(12, 3, 6, True)] * 4


def test_the_latest_training_return_is_passed_on_before_each_episode():
    logged = table(train(*BASE, LISTENING, "env.n_envs=1", "steps=9", "log.every_steps=3", "test.episodes=1").folder)
    assert [row["environment/told"] for row in logged] == ["", "12.0", "24.0"]
    assert logged[-1]["test/told"] == "36.0"


def test_all_of_it_resumes_exactly_and_the_monitor_drops_rows_after_the_checkpoint():
    words = [*BASE, LISTENING, "steps=60", "env.info_keys=[cost]", "log.monitor_every=4", "log.every_steps=16"]
    train(*words, "out=unbroken")
    with open(stop_at([28], *words) / "monitor.csv", "a") as file:
        file.write("1,2,3,4\n")
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")
    first, second = ([row | {"t": ""} for row in table(name, "monitor.csv")] for name in ("unbroken", "stopped"))
    assert first == second and len(first) == 7


@pytest.mark.parametrize(("how", "figure"), [("sum", 6), ("last", 3), ("mean", 2), ("min", 1), ("max", 3)])
def test_a_mapping_chooses_each_keys_figure_also_across_a_resume(how, figure):
    words = [*BASE, f"env.info_keys={{cost:{how},stuck:last}}", "env.kwargs.extra={stuck:-2}", "log.monitor_every=12"]
    stop_at([22], *words, "test.episodes=1", "engine=eager")
    row = table(rlexp.resume("stopped").folder)[-1]
    assert [float(row[f"{group}/cost"]) for group in ("rollout", "test", "monitor")] == [figure] * 3
    assert float(row["rollout/stuck"]) == -2


class Drawdown(gymnasium.Wrapper):
    def step(self, action):
        *outcome, info = self.env.step(action)
        peaked = {"high": [1, 5, 2][info["cost"] - 1], "low": [4, -1, 2][info["cost"] - 1]}
        return *outcome, info | peaked | ({"profit": 0.48} if outcome[2] else {})


def test_a_last_value_may_come_only_at_the_end_but_must_come():
    words = [*BASE, f"env.wrappers=[{part(Drawdown)}]", "engine=eager"]
    row = table(train(*words, "env.info_keys={profit:last,high:max,low:min}").folder)[-1]
    assert [row[f"rollout/{key}"] for key in ("profit", "high", "low")] == ["0.48", "5.0", "-1.0"]
    with pytest.raises(RunError, match=r"At step 6, .*has no price"):
        train(*words, "env.info_keys={price:last}")
    with pytest.raises(RequestError, match=r"env\.info_keys\.profit must be one of sum, last, mean, min, max"):
        train(*words, "env.info_keys={profit:final}")
