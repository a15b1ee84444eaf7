"""`report.tex`: the tables for a paper. It can be compiled alone or given to `\\input`, and needs no package."""

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence

from rlexp.study.report.comparison import LEADERS, Comparison, Row, Table
from rlexp.study.report.tables import AGGREGATE_TITLES, reaching_cells, seeds_cell
from rlexp.study.report.wording import number
from rlexp.study.statistics import Estimate

_MOST_ROWS, _GROUPS_ACROSS, _TABLES_AT_ONCE = 20, 4, 10

_OPENING = r"""% From rlexp report. Compile it as it is, or \input it in a paper. booktabs gives it finer rules.
\expandafter\ifx\csname @nodocument\endcsname\relax \def\rlexpend{}\else
  \def\rlexpend{\end{document}}\documentclass{article}\IfFileExists{booktabs.sty}{\usepackage{booktabs}}{}
  \usepackage{graphicx}\begin{document}
\fi
\providecommand{\toprule}{\hline}\providecommand{\midrule}{\hline}\providecommand{\bottomrule}{\hline}
% With graphicx, a table that is wider than its column shrinks to fit.
\providecommand{\rlexpfit}[1]{\sbox0{#1}\ifdim\wd0>\linewidth\ifdefined\resizebox
  \sbox0{\resizebox{\linewidth}{!}{\usebox0}}\fi\fi\usebox0}
% A character that pdfLaTeX has no font for stands as its number. XeLaTeX and LuaLaTeX get the character.
\providecommand{\rlexpchar}[2]{\ifdefined\Umathcode #1\else [U+#2]\fi}
"""
_MATHEMATICS = {"−": "-", "×": r"\times", "±": r"\pm", "·": r"\cdot", "°": r"^\circ", "²": "^2", "³": "^3"}
_MATHEMATICS |= {"≤": r"\leq", "≥": r"\geq", "≈": r"\approx", "≠": r"\neq", "∞": r"\infty", "→": r"\to"}
_SIGNS = {sign: f"\\{sign}" for sign in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\`{}",
    # In braces, these neither join into other signs nor pass for the options of the \\ before them.
    **{sign: f"{{{sign}}}" for sign in "[]*"},
    **{sign: sign for sign in "ßøØæÆœŒłŁ–—‘’“”…"},
    **{sign: rf"\ensuremath{{{code}}}" for sign, code in _MATHEMATICS.items()},
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)
_GREEK = re.compile("[α-νπρσ-ωξΓΔΘΛΞΠΣΥΦΨΩ]")


def escaped(text: str) -> str:
    joined = "".join(map(_character, unicodedata.normalize("NFC", text).replace("µ", "μ")))
    return re.sub(r"([-',])(?=\1)", r"\1{}", joined)


def _character(character: str) -> str:
    if character in _SIGNS or character.isascii():
        return _SIGNS.get(character, character)
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and len(marks) == 1 and marks[0] in _ACCENTS:
        return rf"\{_ACCENTS[marks[0]]}{{{letter}}}"
    if _GREEK.match(character):
        name = unicodedata.name(character).split()[-1].replace("LAMDA", "LAMBDA")
        return rf"\ensuremath{{\{name.lower() if character.islower() else name.title()}}}"
    return rf"\rlexpchar{{{character}}}{{{ord(character):04X}}}"


def latex_text(comparison: Comparison) -> str:
    floats = [_summary(comparison, comparison.tables[0])] if comparison.has_overall else []
    floats += _by_environment(comparison) if len(comparison.environments) > 1 else []
    # LaTeX can hold back only so many tables.
    batches = ("\n".join(floats[at : at + _TABLES_AT_ONCE]) for at in range(0, len(floats), _TABLES_AT_ONCE))
    return "\n".join([_OPENING, "\\clearpage\n".join(batches), "\\rlexpend\n"])


def _summary(comparison: Comparison, table: Table) -> str:
    rows = table.rows[:_MOST_ROWS]
    aggregates = list(rows[0].aggregates) if table.normalisation else ["iqm"]
    header = ["Method", "Seeds", *(AGGREGATE_TITLES[name] for name in aggregates)]
    body = [
        [
            escaped(row.group.label) + _mark(comparison, row),
            seeds_cell(row),
            *(_estimate(row.aggregates[name]) for name in aggregates),
        ]
        for row in rows
    ]
    what = _what(comparison, table, f"on {table.title}".replace(" pooled", ""))
    if table.threshold is not None:
        header.append(f"Steps to {_signed(f'{table.threshold:g}')}")
        for cells, row in zip(body, rows, strict=True):
            cells.append(_signed(reaching_cells(row.reaching)[1]) if row.reaching else "")
        what += " Steps are the median over runs."
    what += f" {table.normalisation.explanation.partition(' Other runs')[0]}" if table.normalisation else ""
    what += f" The best {len(rows)} of {len(table.rows)} methods." * (len(rows) < len(table.rows))
    return _float(comparison, what + _unlike(comparison, [table]), header, body, wide=table.normalisation is not None)


def _by_environment(comparison: Comparison) -> Iterator[str]:
    groups = [group for group in comparison.groups if group.runs][:LEADERS]
    for first_group in range(0, len(groups), _GROUPS_ACROSS):
        across = groups[first_group : first_group + _GROUPS_ACROSS]
        for first in range(0, len(comparison.environments), _MOST_ROWS):
            tables = comparison.environments[first : first + _MOST_ROWS]
            body, seeds = [], set()
            for table in tables:
                rows = {row.group: row for row in table.rows if row.group in across}
                cells = {group: _estimate(row.iqm) + _mark(comparison, row) for group, row in rows.items()}
                body.append([escaped(table.title), *(cells.get(group, "--") for group in across)])
                seeds |= {row.seeds[0] for row in rows.values()}
            if seeds:
                counts = f" Seeds: {' to '.join(map(str, sorted({min(seeds), max(seeds)})))}."
                what = _what(comparison, tables[0], "on each environment") + counts + _unlike(comparison, tables)
                yield _float(
                    comparison, what, ["Environment", *(escaped(g.label) for g in across)], body, len(across) > 1
                )


def _what(comparison: Comparison, table: Table, where: str) -> str:
    score, lower = comparison.score_title(table), comparison.metrics.sign < 0 and not table.normalisation
    return (
        f"The {score} {where}{', where lower is better' * lower}. IQM is the interquartile mean over seeds, and "
        "brackets hold 95% bootstrap intervals."
    )


def _mark(comparison: Comparison, row: Row) -> str:
    return r"$^\dagger$" * _is_unlike(comparison, row)


def _is_unlike(comparison: Comparison, row: Row) -> bool:
    return any(comparison.metrics.score_source(run) != comparison.metrics.score_name for run in row.all_runs)


def _unlike(comparison: Comparison, tables: Sequence[Table]) -> str:
    metrics = comparison.metrics
    others = {
        row.group.label: metrics.scored_by(row.all_runs)
        for t in tables
        for row in t.rows
        if _is_unlike(comparison, row)
    }
    if not others:
        return ""
    each = "; ".join(f"{label} by its {how}" for label, how in list(others.items())[:LEADERS])
    return f" Runs are scored by their {metrics.title_of(metrics.score_name)}, except where a dagger stands: {each}."


def _estimate(estimate: Estimate) -> str:
    ends = estimate.low, estimate.high
    value, low, high = (_signed(number(each, (estimate.value, *ends))) for each in (estimate.value, *ends))
    return value if math.isnan(estimate.low) else rf"{value} {{\scriptsize [{low}, {high}]}}"


def _signed(text: str) -> str:
    return re.sub(r"^-", "$-$", text)


def _float(comparison: Comparison, what: str, header: list[str], body: list[list[str]], wide: bool) -> str:
    title, kind = comparison.options.title, "table*" if wide else "table"
    caption = escaped(f"{title}{'.' * (title[-1] not in '.?!')} {what}" if title else what)
    lines = [
        rf"\begin{{{kind}}}[tbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{caption}}}\medskip",
        rf"\rlexpfit{{\begin{{tabular}}{{@{{}}l{'r' * (len(header) - 1)}@{{}}}}",
        r"\toprule",
        " & ".join(header) + r" \\",
        r"\midrule",
        *(" & ".join(row) + r" \\" for row in body),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"
