"""The examples in the manual's pages on runs and formats."""

import re
import shlex
from pathlib import Path

from tests.support import forks
from tests.support.running import ROOT
from tests.support.stopping import summary, words


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def test_the_callback_stops_a_run_whose_weights_any_reader_can_load():
    Path("my_callbacks.py").write_text(examples("runs.md", "python")[0])
    given = shlex.split(examples("runs.md", "sh")[1])[1:]
    forks.run(*words("ppo", "algo.learning_rate=0", "eval.every_steps=20"), *given, "out=.")
    assert (summary(".")["stopped_by"], summary(".")["steps"]) == ("patience", 80)
    exec(examples("formats.md", "python")[0], found := {})
    assert found["layers"]
