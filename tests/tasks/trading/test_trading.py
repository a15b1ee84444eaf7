"""The trading task's rules, on prices that can be worked on paper, and its runs."""

import csv
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rlexp
from rlexp.cli.main import main
from rlexp.tasks.trading import Trading
from tests.support.running import QUIET, same_weights, small, train

TRADER = [*(word for word in small("sac") if "max_episode_steps" not in word), "env=Trading", "engine=eager"]


def market(*days, **options):
    names = ",".join("ABC"[: len(days[0])])
    lines = [f"2024-01-{day:02},{','.join(map(str, prices))}" for day, prices in enumerate(days, 1)]
    Path("prices.csv").write_text("\n".join([f"Date,{names}", *lines]))
    env = Trading("prices.csv", **{"cash": 1000, "max_order": 1000} | options)
    env.reset(seed=0)
    return env


def test_an_episode_worked_by_hand():
    env = market([10, 50], [12, 40], [9, 40])
    # 50 shares of A and 9 of B cost 950 and a fee of 2.85. Then they are worth 600 and 360.
    observation, first, terminated, truncated, info = env.step(np.array([0.5, 0.45]))
    assert observation == pytest.approx([0.04715, 0.6, 0.36, *[np.log(1.2)] * 3, *[np.log(0.8)] * 3])
    assert first == pytest.approx((1007.15 - (100.715 - 47.15)) / 1000 - 1)
    assert (terminated, truncated, info) == (False, False, {})
    # Only the 360 that is held of B can be sold. It pays for 10 more of A, and the fees are 1.44.
    observation, second, terminated, truncated, info = env.step(np.array([0.12, -1.0]))
    assert observation[:5] == pytest.approx([0.28571, 0.54, 0, np.log(9 / 12), np.log(9 / 10)])
    assert second == pytest.approx((825.71 / 1000 - 1) / 2)
    assert (terminated, truncated, info["metrics"].pop("reason")) == (False, True, "last date")
    assert info["metrics"] == pytest.approx(
        {
            "total_reward_pct": -17.429,
            "daily_trades": (0.5 + 0.45 + 0.12 + 1) / 2 / 2,
            "completed_steps": 2,
            "sum_rewards": first + second,
            "cash_proportion": 285.71 / 825.71,
            "out_of_cash": 0,
        }
    )


def test_an_order_that_cash_cannot_cover_with_its_fee_ends_the_episode_untraded():
    observation, reward, terminated, truncated, info = market([10], [20]).step(np.array([1.0]))
    assert (observation[:2].tolist(), reward, terminated, truncated) == ([1, 0], 0, True, False)
    assert (info["metrics"]["reason"], info["metrics"]["out_of_cash"]) == ("out of cash", 1)
    assert not market([10], [20], [30]).step(np.array([1 / 1.003]))[2]


def test_an_observation_holds_nothing_of_later_days():
    seen = [market([10], [11], [later]).step(np.array([0.1]))[0] for later in (1, 99)]
    assert np.array_equal(*seen)


def test_a_random_start_is_in_the_first_half_and_max_steps_truncates():
    env, lengths = market(*[[1]] * 8, random_start=True, max_steps=6), set()
    for seed in range(40):
        env.reset(seed=seed)
        while not (info := env.step(np.zeros(1))[4]):
            pass
        lengths.add((info["metrics"]["completed_steps"], info["metrics"]["reason"]))
    assert lengths == {(6, "max_steps"), (6, "last date"), (5, "last date"), (4, "last date")}


def test_generated_prices_follow_the_episodes_seed_unless_they_have_their_own():
    def second_day(env, seed):
        env.reset(seed=seed)
        return env.step(np.zeros(2))[0].tolist()

    fresh, fixed = Trading(assets=2), Trading(assets=2, price_seed=5)
    assert second_day(fresh, 0) != second_day(fresh, 1) == second_day(Trading(assets=2), 1)
    assert second_day(fixed, 0) == second_day(fixed, 1) != second_day(Trading(assets=2, price_seed=6), 1)


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_it_is_a_sound_gymnasium_environment():
    check_env(gymnasium.make("Trading-v0").unwrapped)


@pytest.mark.parametrize("source", ["days=21", "prices=prices.csv"])
def test_a_run_logs_its_figures_and_resumes_exactly(source):
    market(*np.random.default_rng(0).uniform(9, 11, (21, 2)).round(2))
    keys = [*TRADER, f"env.kwargs.{source}", "env.kwargs.random_start=true", "horizon=120", "log.every_steps=10"]
    train(*keys, "steps=120", "test.episodes=1", "out=whole")
    train(*keys, "steps=50", "test.episodes=1", "out=halves")
    rlexp.resume("halves", "steps=120")
    assert same_weights("whole", "halves")
    table = [{key: cell for key, cell in row.items() if key.startswith("environment/")} for row in text_rows("whole")]
    assert any(row["environment/reason"] == "last date" and row["environment/total_reward_pct"] for row in table)
    assert text_rows("whole")[-1]["test/total_reward_pct"] == text_rows("halves")[-1]["test/total_reward_pct"]


def test_only_a_price_file_brings_in_pandas():
    code = "import sys, rlexp.tasks.trading as task; task.Trading().reset(); assert 'pandas' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(rlexp.__file__).parents[1])


def test_the_keys_about_a_file_reach_its_reader():
    Path("prices.csv").write_text(
        "t,Ticker,Close,Size\n24-01-15,A,2,20\n24-01-02,A,1,10\n24-01-15,B,4,40\n24-01-02,B,3,30\n"
    )
    env = Trading("prices.csv", ["B", "A"], features=["Size"], date_column="t", year_first=True)
    assert env.reset()[0].tolist() == [1, 0, 0, 0, 0, 0, 30, 0, 0, 0, 10]


def text_rows(folder):
    with open(Path(folder) / "progress.csv", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("prices=absent.csv", "absent.csv cannot be read"),
        ("fee=2", "env.kwargs.fee must be a number"),
        ("assets=[A]", "env.kwargs.assets must be a whole number"),
        ("features=[Volume]", "env.kwargs.features is for a price file"),
        ("prices=prices.csv days=5", "are for generated prices"),
        ("prices=prices.csv assets=2", "a list of names"),
        ("prices=prices.csv first_date=1/2/24", "a date such as 2024-01-31"),
    ],
)
def test_mistakes_are_refused_before_the_run_has_a_folder(words, message, capsys):
    market([1], [2])
    assert main([*QUIET, *TRADER, *(f"env.kwargs.{word}" for word in words.split()), "out=run"]) == 2
    assert message in capsys.readouterr().err
    assert not Path("run").exists()
