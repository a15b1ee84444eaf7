"""The manual's commands, as they are written."""

import csv
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from tests.support.running import COMMAND, ROOT


def follow(page, changes=()):
    """Write the files that the page shows, and run its shell and Python blocks in order."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    for name, content in re.findall(r"`([\w/]+\.yaml)`:\n\n```yaml\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    environment |= {"PATH": f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```(sh|python)\n(?!make )(.*?)```", text, re.DOTALL)
    assert blocks
    for language, block in blocks:
        if module := re.match(r"# (\w+\.py)", block):
            Path(module[1]).write_text(block, encoding="utf-8")
        program = ["sh", "-ec", block] if language == "sh" else ["python", "-c", block]
        result = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=1200)
        print(block, result.stdout[-1500:], result.stderr, sep="\n")
        assert result.returncode == 0


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param(
            [("seed=range(5)", "seed=range(1)"), ("in range(5)", "in range(1)"), ("5000", "1050")], id="short"
        ),
        pytest.param([], id="as written", marks=pytest.mark.slow),
    ],
)
def test_the_tutorial_ends_in_a_figure_and_a_table_with_the_baseline(changes):
    follow("tutorial.md", changes)
    with open("paper/report.csv", encoding="utf-8-sig", newline="") as file:
        scores = {group["group"]: float(group["iqm"]) for group in csv.DictReader(file)}
    assert set(scores) == {"SAC", "TD3", "SAC (SB3)"}
    assert changes or min(scores.values()) > -600  # a random policy gets −1,200
    assert "SAC (SB3) & " in Path("paper/report.tex").read_text()
    assert "curves_steps,Pendulum-v1,SAC (SB3)," in Path("paper/curves.csv").read_text()
    assert Path("paper/report_figures/curves_steps.pdf").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        *("../README", "configuration", "algorithms", "runs", "resume", "sweeps", "reports", "offline", "goals"),
        *("interop", "python", "from-sb3", "keeping-track", "generalisation"),
    ],
)
def test_a_pages_examples_run(page):
    follow(f"{page}.md")


@pytest.mark.slow
def test_the_trading_examples_run():
    dates = np.arange("2021-01-01", "2024-01-01", dtype="datetime64[D]")
    prices = 100 * np.exp(np.random.default_rng(0).normal(0, 0.01, (len(dates), 2)).cumsum(0))
    rows = [f"{date},{a:.2f},{b:.2f}\n" for date, (a, b) in zip(dates, prices, strict=True)]
    Path("prices.csv").write_text("".join(["Date,A,B\n", *rows]))
    follow("trading.md")
