"""Going on with what was begun before a release changed one of its own config files.

`release_0_2/` holds those files as they were. A run keeps its own config, but `resume=auto`, a sweep's remaining jobs
and a search's remaining trials compose theirs anew.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from rlexp.config.changes import is_another_experiment
from rlexp.config.library import Library, read_config
from rlexp.config.request import Request
from rlexp.config.saved import resolve
from rlexp.core.errors import RequestError
from rlexp.run.folder import CONFIG

_EARLIER = str(Path(__file__).with_name("release_0_2"))


def as_it_began(request: Request, fits: Callable[[Request], bool]) -> Request:
    """With the earlier files, if what is on disk fits those and not the present ones."""
    with suppress(RequestError):  # which the command will meet again, and report
        if not fits(request) and fits(
            earlier := replace(request, library=Library([*request.library.folders, _EARLIER]))
        ):
            return earlier
    return request


def repeats(request: Request, run: Path) -> bool:
    """Whether the request asks for the experiment that the folder holds, if it holds one."""
    if not (run / CONFIG).exists():
        return True
    return not is_another_experiment(read_config(run / CONFIG), resolve(request.compose().config))
