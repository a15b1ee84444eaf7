"""Tab completion, installed and queried as Hydra's is: `rlexp -sc install=bash`."""

import contextlib
import glob
import os
from itertools import pairwise

from rlexp.cli import COMMANDS
from rlexp.commands.listing import KINDS
from rlexp.config.auto import choices_of
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.merging import flatten
from rlexp.core.errors import RequestError
from rlexp.study.overview import STATUSES

# Bash splits words at = and :, so each answer is cut to what follows the last of them.
_BASH = """\
_rlexp() {
  local line="${COMP_LINE:0:$COMP_POINT}" IFS=$'\\n'
  local word="${line##* }"
  COMPREPLY=($(COMP_LINE="$line" rlexp -sc query=bash 2>/dev/null))
  if [[ -z "${ZSH_VERSION-}" && "$COMP_WORDBREAKS" == *=* && "$word" == *=* ]]; then
    COMPREPLY=("${COMPREPLY[@]#*=}")
  fi
}
complete -o nospace -F _rlexp rlexp"""

_INSTALL = {
    "bash": _BASH,
    "zsh": f"autoload -U +X bashcompinit && bashcompinit\n{_BASH}",
    "fish": "complete -c rlexp -f -a '(COMP_LINE=(commandline -cp) rlexp -sc query=fish 2>/dev/null)'",
}
_UNINSTALL = {"bash": "complete -r rlexp", "zsh": "compdef -d rlexp", "fish": "complete -e -c rlexp"}
_OF_MANY_RUNS = {
    "runs": ["watch=true", "every=", "tags=", *(f"status={status}" for status in STATUSES)],
    "diff": [],
    "clean": ["yes=true", "--dry-run"],
    "eval": [
        "episodes=",
        "seed=",
        "env=",
        "env.kwargs.",
        "policy=best",
        "policy=final",
        "jobs=",
        "out=",
    ],
}
"""These commands take several folders, and these words."""


def main(words: list[str]) -> int:
    action, _, shell = words[0].partition("=") if len(words) == 1 else ("", "", "")
    if shell not in _INSTALL or action not in ("install", "uninstall", "query"):
        raise RequestError(
            'Install completion with: eval "$(rlexp -sc install=bash)". The shells are bash, zsh and fish.'
        )
    if action == "query":
        print(*suggestions(os.environ.get("COMP_LINE", "")), sep="\n")
    else:
        print((_INSTALL if action == "install" else _UNINSTALL)[shell])
    return 0


def suggestions(line: str) -> list[str]:
    *earlier, word = [*line.split()[1:], *([""] if line.endswith(" ") or len(line.split()) < 2 else [])]
    folders = [folder for flag, folder in pairwise(earlier) if flag in ("--config-dir", "-cd")]
    library = Library.of(folders)
    key, equals, value = word.partition("=")
    if earlier[:1] == ["list"]:
        choices = list(KINDS)
    elif earlier[:1] == ["doctor"]:
        choices = []
    elif earlier and earlier[0] in _OF_MANY_RUNS:
        choices = ["latest", *_paths(word), *_OF_MANY_RUNS[earlier[0]]]
        choices += [f"out={path}" for path in _paths(value)] if key == "out" and "out=" in choices else []
    elif word.startswith("--"):
        choices = ["--dry-run", "--config-dir"] + ["--multirun", "--cfg", "--info"] * (earlier[:1] != ["search"])
        choices = choices if not earlier or earlier[0] == "search" or earlier[0] not in COMMANDS else []
    elif earlier and earlier[0] in COMMANDS and earlier[0] != "search":
        choices = ["latest", *_paths(word)] if len(earlier) == 1 else []
    elif key in ("out", "init_from") and equals:
        choices = [f"{key}={path}" for path in _paths(value)]
    elif equals:
        done, comma, _ = value.rpartition(",")
        options = ["none", *library.subgroups(key)] if key == "preset" else choices_of(library, key)
        choices = [f"{key}={done}{comma}{option}" for option in options]
    else:
        choices = [*([] if earlier else COMMANDS), *_keys(library, earlier, word)]
    return sorted({choice for choice in choices if choice.startswith(word)})


def _keys(library: Library, earlier: list[str], word: str) -> list[str]:
    """One level at a time: `algo.` is offered before `algo.gamma=`."""
    groups = ["algo", "env", "buffer", "logger", "preset", "experiment"]
    parts = [f"algo/{part}" for part in library.subgroups("algo")]
    keys = [f"{group}=" for group in [*groups, "jobs", "hydra/launcher", *parts]]
    chosen = [
        other.split(",")[0] for other in earlier if other.partition("=")[0] in groups or other.startswith("algo/")
    ]
    for words in ([], chosen):
        with contextlib.suppress(RequestError):
            keys += [
                f"{key}=" for key, _ in flatten(compose(library, words, complete=False).config) if "_target_" not in key
            ]
    return [key[: end + 1] if (end := key.find(".", len(word))) >= 0 else key for key in keys]


def _paths(start: str) -> list[str]:
    return [path + "/" * os.path.isdir(path) for path in glob.glob(glob.escape(start) + "*")]
