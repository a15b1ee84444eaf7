"""Curves in a plain CSV file, such as those of a paper."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from rlexp.core.errors import some
from rlexp.core.text import UnreadableError, decode
from rlexp.study.report.records import EVALUATION, PUBLISHED, SECONDS, STEPS, TEST, TRAINING, Logged, Run
from rlexp.study.report.settings import ALGO, ENV, flat
from rlexp.study.report.sheet import Sheet

SUFFIXES = (".csv", ".tsv")
_LONGEST_HEAD = 1 << 16  # bytes

# Headings are compared without case, spaces and signs.
_HEADINGS = {
    "steps": "(time)?(total|global|env|environment|training|num)?(time)?steps?",
    "method": "method|algo|algorithm|agent|label|name|group",
    "environment": "env|environment|envid|envname|task|game",
    "seed": "seed|run|runid|trial",
    "seconds": "seconds|(time)?timeelapsed",
}
_RETURN = "(mean|avg|average)?(ep|episode|episodic)?(returns?|rewards?|rew|scores?)(mean)?"
_RETURNS = {
    PUBLISHED: f"{_RETURN}|value",
    EVALUATION: f"(mean)?eval(uation)?{_RETURN}",
    TRAINING: f"(mean)?(train|training|rollout|charts){_RETURN}",
    TEST: f"(mean)?test{_RETURN}",
}
_SPREAD = r"std(dev|err)?|sd|se|sem|ci\d*|err(or)?|var|low(er)?|high|upper|min|max"
_NO_CURVE = re.compile(rf"(?i)(.*[\W_])?({_SPREAD})\W*|({_SPREAD})[\W_].*|wall.?time|unnamed.*|")
_CENTRE = re.compile(r"(?i)(^|[\W_]+)(mean|median|iqm|avg|average)\W*$")
_SEED = re.compile(r"(?i)(^|[\W_]+)(seed|run|trial)[\W_]*(?P<number>\d+)\W*$")


def looks_like_curves(path: Path) -> bool:
    """For a file that was found in a folder, where other tables lie too."""
    try:
        with path.open("rb") as file:
            head = decode(file.read(_LONGEST_HEAD))
        return Sheet.find(head, lambda row: _are_headings(row) and _names_a_return(row)) is not None
    except UnreadableError:
        return True  # reading it gives the reason
    except OSError:
        return False


def read_published(path: Path) -> list[Run]:
    """A row for each point. Without a column of returns, each other column is a method's or a seed's."""
    data = path.read_bytes()
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UnreadableError("is a workbook or another packed file, not text; save it as CSV")
    if (sheet := Sheet.find(decode(data), _are_headings)) is None:
        raise UnreadableError(
            "has no column named step; head its columns step and return, and if they vary method, environment and "
            "seed, and give steps in full, not as frames or millions"
        )
    column = {what: _only(sheet, pattern, what) for what, pattern in _HEADINGS.items()}
    returns = {name: found for name, pattern in _RETURNS.items() if (found := _only(sheet, pattern, "return"))}
    if returns:
        methods = {None: returns}
    elif column["method"]:
        raise UnreadableError(f"has no column named return; there are: {some(sheet.headings, 12)}")
    else:
        others = [name for name in sheet.headings if name not in column.values() and not _NO_CURVE.fullmatch(name)]
        methods = {name: {PUBLISHED: name} for name in others}  # type: ignore[misc]
    if not (runs := [run for method, its in methods.items() for run in _runs(path, sheet, column, method, its)]):
        raise UnreadableError("has no row with a step and a return")
    return runs


def _runs(
    path: Path, sheet: Sheet, column: dict[str, str | None], method: str | None, returns: dict[str, str]
) -> Iterator[Run]:
    lines, values = list(sheet.rows), {name: sheet.numbers(heading) for name, heading in returns.items()}
    axes = {STEPS: sheet.numbers(str(column["steps"]), whole=True)}
    axes |= {SECONDS: sheet.numbers(column["seconds"])} if column["seconds"] else {}
    names = [_names(sheet, column[what]) for what in ("method", "environment", "seed")]
    rows_of: dict[tuple[str | None, ...], dict[float, int]] = defaultdict(dict)
    for row in np.flatnonzero(~np.isnan(list(values.values())).all(axis=0)):
        whose, step = tuple(each[row] for each in names), axes[STEPS][row]
        if "" in whose or not step >= 0:
            what = ("method", "environment", "seed")[whose.index("")] if "" in whose else "step"
            raise UnreadableError(f"has no {what} on line {lines[row]}; fill it in on every row")
        first = rows_of[whose].setdefault(step, int(row))
        earlier, later = ([each[at] for each in values.values()] for at in (first, row))
        if not np.array_equal(earlier, later, equal_nan=True):
            raise UnreadableError(
                f"has two returns for step {step:,.0f}, on lines {lines[first]} and {lines[row]}; tell their curves "
                "apart in a column named method, environment or seed"
            )
    for (named, env, seed), by_step in rows_of.items():
        rows, logged = np.array([by_step[step] for step in sorted(by_step)]), {}
        for name, heading in returns.items():
            if len(kept := rows[~np.isnan(values[name][rows])]):
                origin = f"the last value under {heading} in {path.name}"
                logged[name] = Logged(values[name][kept], {axis: x[kept] for axis, x in axes.items()}, origin)
        if TEST in logged:  # tests along the way are what rlexp calls evaluations
            logged.setdefault(EVALUATION, logged[TEST])
        if of_one_seed := _SEED.search(method or ""):
            seed = of_one_seed["number"]
        name = _CENTRE.sub("", _SEED.sub("", method or "")) or named or path.stem
        settings = {ALGO: f"{name} (published)", "file": str(path)}
        config = flat({**settings, ENV: env, "seed": seed})
        yield Run(path, config, settings, {"steps": int(max(by_step))}, logged=logged, tool="published")


def _names(sheet: Sheet, heading: str | None) -> list[str | None]:
    """A name that was only typed another way is spelled as it first was."""
    if heading is None:
        return [None] * len(sheet.rows)
    first: dict[str, str] = {}
    names = (re.sub(r"^(\d+)[.,]0$", r"\1", " ".join(text.split())) for text in sheet.texts(heading))
    return [first.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name) for name in names]


def _matching(headings: list[str], pattern: str) -> list[str]:
    return [heading for heading in headings if re.fullmatch(pattern, re.sub(r"[\W_]", "", heading.lower()))]


def _are_headings(row: list[str]) -> bool:
    """A row of a report's own `curves.csv` names steps and a return too, but has their values beside them."""
    has_values = _names_a_return(row) and any(re.fullmatch(r"-?[\d.]+", cell) for cell in row)
    return len(row) > 1 and bool(_matching(row, _HEADINGS["steps"])) and not has_values


def _names_a_return(row: list[str]) -> bool:
    return any(_matching(row, pattern) for pattern in _RETURNS.values())


def _only(sheet: Sheet, pattern: str, what: str) -> str | None:
    if len(found := _matching(sheet.headings, pattern)) > 1:
        raise UnreadableError(f"has both {found[0]} and {found[1]} for the {what}; rename or remove one")
    return found[0] if found else None
