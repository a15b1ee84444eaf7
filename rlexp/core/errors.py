"""Errors that the command line shows as a few lines, without a traceback."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


class _Expected:
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, which `%debug` still reaches."""
        return [f"{type(self).__name__}: {self}"]


class RlexpError(_Expected, Exception):
    """An expected failure. Its message names the cause and the remedy."""

    exit_code = 1


class RequestError(RlexpError):
    """The request was wrong: a key, a value, a file or a combination."""

    exit_code = 2


class RunError(RlexpError):
    """The request was sound, but the run could not go on."""


class BadEnvValueError(RunError):
    """An environment gave, or was about to get, a value that cannot be used. The run adds the step."""


class Interrupted(_Expected, KeyboardInterrupt):
    """A signal stopped the run, after it saved what it could."""

    def __init__(self, signal_number: int, message: str = "Interrupted.") -> None:
        super().__init__(message)
        self.signal_number = signal_number
        self.exit_code = 128 + signal_number


@contextmanager
def os_errors_as(kind: type[RlexpError], failure: str, remedy: str = "") -> Iterator[None]:
    """The system's own reason goes between `failure` and `remedy`."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror or error}. {remedy}".rstrip()) from error


def some(items: Iterable[object], most: int = 4, separator: str = ", ") -> str:
    texts = list(dict.fromkeys(map(str, items)))
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return " Did you mean …?" for the closest choices, or nothing if none is close."""
    by_lowercase = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.6)
    return f" Did you mean {by_lowercase[close[0]]}?" if close else ""
