"""The files and commands in a page of the manual."""

import re
import shlex
from pathlib import Path

from tests.support.running import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def write_files(name):
    """Each block that follows its file's name, into the working folder."""
    for path, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", page(name), re.DOTALL):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text, encoding="utf-8")


def commands(name):
    """The words after each `rlexp` in the shell blocks."""
    script = "".join(re.findall(r"```sh\n(.*?)```", page(name), re.DOTALL)).replace("\\\n", "")
    lines = re.findall(r"^rlexp (.*)", script, re.MULTILINE)
    assert lines, f"{name} has no commands"
    return [shlex.split(line) for line in lines]
