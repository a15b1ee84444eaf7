"""Errors that the command line shows as a few lines, without a traceback."""

import difflib
from collections.abc import Iterable


class RlexpError(Exception):
    """An expected failure. Its message names the cause and the remedy."""

    exit_code = 1


class RequestError(RlexpError):
    """The request was wrong: a key, a value, a file or a combination."""

    exit_code = 2


class RunError(RlexpError):
    """The request was sound, but the run could not go on."""


class BadEnvValueError(RunError):
    """An environment gave, or was about to get, a value that cannot be used. The run adds the step."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the run, after it saved what it could."""

    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.signal_number = signal_number
        self.exit_code = 128 + signal_number


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean …?" for the closest choices, or nothing if none is close."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.6)
    return f" Did you mean {by_lowercase[close[0]]}?" if close else ""
