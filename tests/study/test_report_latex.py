"""`report.tex`, compiled."""

import subprocess
import unicodedata
from pathlib import Path

import pytest

from tests.study.reporting import program, report
from tests.study.synthetic import write_seeds

NAMES = {"dqn": r"[a] 5% & #1 {b} \stop <c>|", "ppo": "*é γ=0.9 -- 字"}
pytestmark = pytest.mark.usefixtures("no_figure_files")


def compiled(name):
    done = subprocess.run([program("pdflatex"), "-halt-on-error", name], capture_output=True, text=True, input="")
    assert done.returncode == 0 and "Overfull" not in done.stdout, done.stdout
    command = [program("pdftotext"), "-layout", Path(name).with_suffix(".pdf").name, "-"]
    text = subprocess.run(command, capture_output=True, encoding="utf-8").stdout
    return " ".join(unicodedata.normalize("NFC", text).split())


def test_the_tables_compile_alone_and_inside_a_paper_with_names_as_text():
    for algo, low in (("dqn", -40), ("ppo", -20)):
        for env in ("My_Task-v0", "a^b~-v0"):
            write_seeds(f"runs/{algo}{env}", [low, low + 10], algo=algo, env=env)
    Path("runs/theirs.csv").write_text("task,step,return\nMy_Task-v0,1000,-5\n")
    labels = ", ".join(f'{algo}:"{name}"' for algo, name in NAMES.items())
    report(f"labels={{{labels}}}", r"title=100% of \end{table} for $5")
    Path("mine.tex").write_text(
        r"\documentclass[twocolumn]{article}\usepackage{graphicx}\begin{document}"
        r"Before \input{runs/report} After\end{document}"
    )
    alone, inside = compiled("runs/report.tex"), compiled("mine.tex")
    for text in (alone, inside):
        assert NAMES["dqn"] in text and "*é γ=0.9 -- [U+5B57]" in text and r"100% of \end{table} for" in text
        assert "−15.0 [−20.0, −10.0] −35.0 [−40.0, −30.0] −5.00†" in text and "Optimality gap" in text
        assert "by its published return" in text
    assert "Before After" in inside
