"""The manual's commands, as they are written."""

import csv
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.running import COMMAND, ROOT


def follow(page):
    """Write the files that the page shows, and run its shell and Python blocks in order."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for name, content in re.findall(r"`([\w/]+\.yaml)`:\n\n```yaml\n(.*?)```", text, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(content, encoding="utf-8")
    environment = os.environ | {"PATH": f"{Path(COMMAND[0]).parent}{os.pathsep}{os.environ['PATH']}"}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, block in blocks:
        program = ["sh", "-ec", block] if language == "sh" else ["python", "-c", block]
        result = subprocess.run(program, env=environment, capture_output=True, text=True, timeout=1200)
        assert result.returncode == 0, block + result.stderr


def test_the_tutorial_leads_to_a_report():
    follow("tutorial.md")
    with open("final/report.csv", encoding="utf-8-sig", newline="") as file:
        groups = list(csv.DictReader(file))
    assert len(groups) == 3 and all(float(group["iqm"]) > -400 for group in groups)  # a random policy gets −1,200
    assert Path("pendulum/report_figures/curves_steps.png").exists()


@pytest.mark.slow
@pytest.mark.parametrize("page", ["configuration.md", "algorithms.md", "sweeps.md", "offline.md"])
def test_a_pages_examples_run(page):
    follow(page)
