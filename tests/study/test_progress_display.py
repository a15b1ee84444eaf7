"""A sweep's progress, on a terminal and in a file."""

import re
import sys
from pathlib import Path

import pytest

from rlexp.study import progress_display
from rlexp.study.launchers import Task


@pytest.fixture
def halfway():
    """One run of four is done, and of two that have been launched, one has taken half of its steps."""
    Path("a").mkdir()
    Path("a/progress.csv").write_text("time/total_timesteps,x\n20,1\n50,2\n9")  # the last row is being written
    shown = progress_display.ProgressDisplay(4, "runs")
    shown.done = 1
    return shown, [Task(name, Path(folder), Path(), 100, print) for name, folder in [("[red]a", "a"), ("b", "b")]]


def test_a_file_gets_a_plain_line_now_and_then(halfway, monkeypatch, capsys):
    shown, running = halfway
    shown.open()
    shown.show(running)
    assert capsys.readouterr().out == ""
    monkeypatch.setattr(progress_display, "_SECONDS_BETWEEN_LINES", 0)
    shown.show(running)
    assert capsys.readouterr().out == "1 of 4 runs done, 2 launched: 38% in all\n"


def test_a_terminal_gets_a_bar_for_the_sweep_and_one_for_each_run_that_has_begun(halfway, monkeypatch, capsys):
    shown, running = halfway
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for name, value in {"TERM": "xterm", "COLUMNS": "100", "TTY_COMPATIBLE": "1", "TTY_INTERACTIVE": "1"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("rich._console", None)  # which rich would keep from another test, or for one
    shown.open()
    shown.show(running)
    shown.close()
    plain = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", capsys.readouterr().out)
    assert re.search(r"38% .*1 of 4 runs done, 2 launched *\n.*50% .* \[red]a", plain)
    assert "  b" not in plain
