"""Asking for a report from tests."""

import csv
from pathlib import Path

from rlexp.cli.main import main


def report(*words, folder="runs"):
    """Run the command, and return its CSV's rows by environment and group."""
    assert main(["report", folder, *words]) == 0
    with open(Path(folder) / "report.csv", encoding="utf-8-sig", newline="") as file:
        rows = [{key: _value(cell) for key, cell in row.items()} for row in csv.DictReader(file)]
    return {(row["environment"], row["group"]): row for row in rows}


def _value(cell):
    try:
        return float(cell)
    except ValueError:
        return cell or None
