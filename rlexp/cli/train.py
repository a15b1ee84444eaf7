"""`rlexp key=value …`, with Hydra's flags."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

from rlexp.cli.arguments import Parser
from rlexp.commands.train import train
from rlexp.config.composition import Composed
from rlexp.config.merging import unknown_key
from rlexp.config.request import Request
from rlexp.config.saved import as_yaml, resolve
from rlexp.core.errors import RequestError
from rlexp.core.version import IMPORTED_AT


def main(arguments: list[str]) -> int:
    parser = Parser()
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--dry-run", action="store_true")
    parser.add_argument("--run", "-r", action="store_true")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--package", "-p")
    parser.add_argument("--config-name", "-cn")
    parser.add_argument("--info", "-i", nargs="?", const="all")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    if flags.shell_completion:
        from rlexp.cli import completion

        return completion.main(flags.words)

    words = flags.words + ([flags.info] if flags.info and "=" in flags.info else [])
    request = replace(
        Request.of([], words, flags.config_dirs), command=shlex.join(["rlexp", *arguments]), began=IMPORTED_AT
    )
    if flags.config_name:
        request = replace(request, file=_named_config(request, flags.config_name))
    if flags.info:
        print("Config folders, the first winning:", *(source.path for source in request.library.sources), sep="\n  ")
        print("Files, the last winning:", *request.compose(complete=False).files, sep="\n  ")
    elif flags.cfg:
        print(as_yaml(_shown(request, flags)), end="")
    elif flags.multirun or _implies_a_sweep(request, composed := request.compose(complete=False)):
        from rlexp.commands.sweep import sweep

        return _dry_run(request, None) if flags.dry_run else int(bool(sweep(request).failed))
    elif flags.dry_run:
        return _dry_run(request, composed)
    else:
        train(request, composed)
    return 0


def _dry_run(request: Request, single: Composed | None) -> int:
    """`single` is the config, unless it is a sweep."""
    from rlexp.cli.dry_run import show
    from rlexp.commands.dry_run import of_a_run, of_a_sweep

    return show(of_a_sweep(request) if single is None else of_a_run(request, single))


def _implies_a_sweep(request: Request, composed: Composed) -> bool:
    if composed.hydra.get("mode") == "MULTIRUN":
        return True
    if asked := [word for word in request.words if word.startswith(("jobs=", "hydra/launcher="))]:
        raise RequestError(f"{asked[0]} is for a sweep or a search. Add -m, which also works for one run.")
    return False


def _named_config(request: Request, name: str) -> Path:
    if (file := request.library.file(name)) is None:
        raise RequestError(f"There is no {name}.yaml in the config folders. Add its folder with --config-dir.")
    return file


def _shown(request: Request, flags: Any) -> Any:
    composed = request.compose(complete=False)
    hydra = {} if flags.cfg == "job" else {"hydra": {k: v for k, v in composed.hydra.items() if k != "jobs"}}
    config = hydra if flags.cfg == "hydra" else composed.config | {"jobs": composed.hydra["jobs"]} | hydra
    shown: Any = resolve(config) if flags.resolve else config
    for key in flags.package.split(".") if flags.package else ():
        if not isinstance(shown, dict) or key not in shown:
            raise unknown_key(flags.package, composed.config)
        shown = shown[key]
    return shown
