"""Asking for a report from tests."""

import csv
import os
import shutil
from pathlib import Path

import pytest

from rlexp.cli.main import main


def report(*words, folder="runs"):
    """Run the command, and return its CSV's rows by environment and group."""
    assert main(["report", folder, *words]) == 0
    return {(row["environment"], row["group"]): row for row in _rows(Path(folder) / "report.csv")}


def plotted(figure, group, column="y", folder="runs"):
    """A line's numbers in the last report's curves.csv."""
    rows = _rows(Path(folder) / "curves.csv")
    return [row[column] for row in rows if (row["figure"], row["group"]) == (figure, group)]


def program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    (pytest.fail if os.environ.get("RLEXP_REQUIRE_PROGRAMS") else pytest.skip)(f"{names[0]} is not installed.")
    return None


def _rows(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return [{key: _value(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def _value(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None
