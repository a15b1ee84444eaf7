"""`--dry-run`."""

from pathlib import Path

import pytest

from rlexp.cli.main import main
from rlexp.commands import dry_run
from rlexp.config.request import Request
from rlexp.run.estimate import Cost
from rlexp.run.folder import find_run
from tests.support.running import QUIET, small


def written():
    files = {path: path.stat().st_mtime_ns for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}
    return files, find_run("latest")


def forecast_of(*words):
    request = Request.of([], words)
    return dry_run.of_a_run(request, request.compose())


def test_a_sweep_lists_what_is_done_what_is_new_and_what_would_fail_and_writes_nothing(shop, capsys):
    words = ["-m", *shop, "env.kwargs.demand=2,0", "algo.gamma=0.9,7", "out=study"]
    assert main([*words, "seed=0"]) == 1
    before, _ = written(), capsys.readouterr()
    assert main([*words, "seed=0,1", "resume=auto", "logger=tensorboard", "--dry-run"]) == 1
    lines = {line.split()[0]: line for line in capsys.readouterr().out.splitlines() if line}
    assert "finished already" in lines["study/gamma-0.9_env.kwargs.demand-2_seed-0"]
    assert lines["study/gamma-0.9_env.kwargs.demand-2_seed-1"].endswith(" MB")
    assert "ZeroDivisionError" in lines["study/gamma-0.9_env.kwargs.demand-0_seed-1"]
    assert "algo.gamma must be" in lines["study/gamma-7_env.kwargs.demand-2_seed-1"]
    assert lines["1"].startswith("1 run to train") and lines["6"] == "6 runs would fail. Nothing was written."
    assert written() == before


def test_a_single_run_is_refused_as_it_would_be(capsys):
    assert main([*QUIET, "algo=sac", "env=CartPole", "--dry-run"]) == 2
    assert "does not fit CartPole" in capsys.readouterr().err and not list(Path().iterdir())


def test_the_estimate_reaches_past_a_long_warm_up_and_counts_the_full_buffer():
    words = [*QUIET, *small("dqn"), "engine=eager", "steps=1e12", "algo.learning_starts=1e9", "buffer.capacity=2e7"]
    cost = forecast_of(*words).jobs[0].cost
    assert not cost.is_a_floor and cost.training > 1e5  # at under ten million steps a second
    assert cost.bytes > 2e7 * (2 * 4 * 4 + 8)  # two observations and an action in each row


def test_updates_on_a_data_set_are_counted():
    cost = (
        forecast_of(*QUIET, *small("iql"), "engine=eager", "steps=0", "algo.pretrain.offline_updates=1e10").jobs[0].cost
    )
    assert cost.training > 1e4 and not cost.is_a_floor


def test_a_search_counts_its_trials_and_confirmation(shop, capsys):
    assert main(["search", *shop, "search.trials=7", "search.seeds=2", "search.confirm_seeds=3", "--dry-run"]) == 0
    assert "20 runs to train" in capsys.readouterr().out and not Path("outputs").exists()


def test_beyond_the_limit_of_trials_jobs_are_checked_and_borrow_their_cost(shop, monkeypatch):
    monkeypatch.setattr(dry_run, "MOST_TRIALS", 1)
    tried, longer, wrong = dry_run.of_a_sweep(Request.of([], [*shop, "steps=20,40,-1"])).jobs
    assert longer.is_borrowed and longer.cost.training == pytest.approx(2 * tried.cost.training)
    assert "steps must be" in wrong.error


def test_jobs_share_the_places():
    jobs = [
        dry_run.Planned(Path(), {}, left, cost=Cost(1, 8, 2, peak, False)) for left, peak in ((1, 5), (0.5, 9), (1, 7))
    ]
    forecast = dry_run.Forecast(jobs, at_once=2)
    assert (forecast.seconds, forecast.bytes) == (17, 16)
