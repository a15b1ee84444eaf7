"""Taking objects from Python along to the processes of a sweep's jobs. They travel by pipe, and never by file."""

import pickle
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rlexp.core import live
from rlexp.core.errors import RequestError


class Luggage:
    """It arrives as bytes. They are made as each job starts, so that waiting jobs do not each hold a copy."""

    def __init__(self) -> None:
        self._objects = dict(live.given())

    def packed(self) -> bytes:
        if not self._objects:
            return b""
        import cloudpickle  # type: ignore[import-untyped]  # Gymnasium depends on it

        try:
            return bytes(cloudpickle.dumps(self._objects))
        except Exception as error:  # any object may refuse to be pickled, in its own way
            raise RequestError(
                f"The objects from Python cannot be sent to a job's process ({error}). Pass classes or functions that "
                "hold no open files or connections, or call rlexp.train in a loop."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self.packed(),)

    def require_fit(self, stays_on_this_machine: bool) -> None:
        if not stays_on_this_machine and (labels := live.labels_in(list(self._objects))):
            raise RequestError(
                f"Only jobs on this machine can be given objects from Python: {live.described(labels)}. Put such code "
                "in a module and such data in a file, and name those instead."
            )
        self.packed()


@contextmanager
def unpacked(luggage: Luggage | bytes) -> Iterator[None]:
    import gymnasium
    from gymnasium.envs.registration import EnvSpec

    packed = luggage if isinstance(luggage, bytes) else luggage.packed()
    objects = pickle.loads(packed) if packed else {}
    gymnasium.registry.update({spec.id: spec for spec in objects.values() if isinstance(spec, EnvSpec)})
    with live.using(objects):
        yield


@contextmanager
def leaving_the_script(words: Sequence[str]) -> Iterator[None]:
    """A job's process would first run the user's script again, sweep and all. What it registered goes along instead."""
    import gymnasium

    from rlexp.envs.registry import LIBRARIES

    named = [word for word in words if word.startswith(("env=", "env.id=", "eval.env.id=")) and ":" not in word]
    specs = {
        live.label("registration", spec.id): spec
        for spec in gymnasium.registry.values()
        if any(spec.name in word for word in named) and not str(spec.entry_point).startswith(("rlexp.", *LIBRARIES))
    }
    script = vars(sys.modules["__main__"])
    hidden: dict[str, Any] = {name: script.pop(name) for name in ("__file__", "__spec__") if name in script}
    script["__spec__"] = None
    try:
        with live.using(specs):
            yield
    finally:
        script.update(hidden)
