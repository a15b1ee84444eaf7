"""From Python's keywords, mappings and objects to the words of a command, so that both meet the same checks."""

import inspect
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from rlexp.config.overrides import written
from rlexp.config.saved import escaped
from rlexp.core import live
from rlexp.core.errors import RequestError, suggest

LEARNER = live.KEYWORDS["learner"]
_SECTIONS = re.compile(r"algo|buffer|(eval\.)?env(\.kwargs)?|eval|test|log|checkpoint|search")
"""A mapping given for one of these is so many keys, each on its own."""
_CHOICES = {"algo.name": "algo"}
_TAKES_OBJECTS = re.compile(r"env|(eval\.)?env\.(id|kwargs|wrappers).*|(algo|buffer|logger)\..+|callbacks.*|dataset")
_HOLDS_A_LIST = re.compile(r"callbacks|logger|(.*\.)?(wrappers|net_arch|info_keys|tags|betas|assets|features)")
_NAMES_CODE = re.compile(r"(.*\.)?_target_|algo\.(agent|activation)")
_IS_BUILT = re.compile(r"algo\.encoder(\..+)?|(callbacks|(eval\.)?env\.wrappers)\.\w+")
"""Where a function, too, is what makes the part, and not the part itself."""
_ENVS = {"env": "env", "env.id": "env", "eval.env.id": "eval.env.id"}


class Words:
    """`words` hold a label for each thing that text cannot hold, and `objects` the things themselves."""

    def __init__(
        self,
        overrides: Sequence[object],
        settings: Mapping[str, Any],
        sweeping: bool = False,
        saved: Collection[str] | None = None,
    ) -> None:
        """When `sweeping`, a list or a range is the values to try. `saved` are the labels of a run that exists."""
        self.objects: dict[str, Any] = {}
        self._sweeping, self._saved = sweeping, saved
        words: list[str] = []
        for override in (*overrides, {key.replace("__", "."): value for key, value in settings.items()}):
            if isinstance(override, Mapping) and not isinstance(override, os.PathLike):
                words += [word for key, value in override.items() for word in self._words(str(key), value)]
            elif isinstance(override, str | os.PathLike):
                words.append(os.fspath(override))
            else:
                raise RequestError(
                    f'An override is text such as "steps=1000", or a mapping, unlike {override!r:.60}. '
                    "Pass an object by its keyword, as in env=."
                )
        # A learner of the user's own opens `algo` to new keys, which must find it there.
        self.words = sorted(words, key=lambda word: not (word.startswith(f"{LEARNER}=") and self.objects))

    def _words(self, typed: str, value: Any) -> Iterator[str]:
        bare = typed.lstrip("+~")
        key = live.KEYWORDS.get(bare) or _CHOICES.get(bare, bare)
        signs = typed.removesuffix(bare)
        if isinstance(value, Mapping) and _SECTIONS.fullmatch(key):
            for name, item in value.items():
                yield from self._words(f"{signs}{key}.{name}", item)
        elif key == "algo" and isinstance(value, type):
            yield from [f"algo={_algo_of(value)}"] if self._saved is None else []
            yield from self._words(LEARNER, value)
        else:
            choices = self._choices(key, value)
            if not choices:
                raise RequestError(f"{key} has no values to try. Give at least one.")
            yield f"{signs}{key}=" + ",".join(written(escaped(self._whole(choice, key))) for choice in choices)

    def _choices(self, key: str, value: Any) -> list[Any]:
        if self._sweeping and _is_array(value) and not _is_an_argument(key):
            value = value.tolist()
        is_a_value = isinstance(value, tuple) and (_is_an_argument(key) or _HOLDS_A_LIST.fullmatch(key))
        if is_a_value or not (self._sweeping and isinstance(value, list | range | tuple)):
            return [value]
        is_one_list = _HOLDS_A_LIST.fullmatch(key) and not (value and all(isinstance(x, list) for x in value))
        return [value] if is_one_list else list(value)

    def _whole(self, value: Any, key: str) -> Any:
        if key == "callbacks" and not isinstance(value, list | tuple | Mapping | str | None):
            value = [value]
        is_data = key == "dataset" and not isinstance(value, os.PathLike)
        if (is_data or key in _ENVS) and not isinstance(value, str | None):
            return self._labelled(value, _ENVS.get(key, key))
        return self._plain(value, key, _is_an_argument(key))

    def _plain(self, value: Any, key: str, exact: bool) -> Any:
        """With `exact`, it is an argument of the user's own code, which must get it as it is."""
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, os.PathLike) and not (exact and key != live.KEYWORDS["prices"]):
            return os.fspath(value)
        if _is_array(value) and (not exact or type(value).__name__ != "ndarray"):  # NumPy's scalars too
            return self._plain(value.tolist(), key, exact)
        if type(value) in (list, tuple) or (isinstance(value, range) and not exact):
            items = [self._plain(item, f"{key}.{i}", exact) for i, item in enumerate(value)]
            return {"_tuple_": items} if exact and isinstance(value, tuple) else items
        if type(value) is dict if exact else isinstance(value, Mapping):
            if all(isinstance(name, str) and re.fullmatch(r"[A-Za-z_][\w.-]*", name, re.ASCII) for name in value):
                inside = exact or "_target_" in value
                return {name: self._plain(item, f"{key}.{name}", inside) for name, item in value.items()}
        elif _NAMES_CODE.fullmatch(key):
            return self._name(value, key)
        elif not exact and (blueprint := self._blueprint(value, key)):
            return blueprint
        return self._labelled(value, key)

    def _blueprint(self, value: Any, key: str) -> dict[str, Any] | None:
        """For what rlexp is to call. The keywords of a `partial` become settings like any others."""
        is_partial = isinstance(value, partial) and not value.args
        maker, arguments = (value.func, value.keywords) if is_partial else (value, {})
        if not (isinstance(maker, type) or (callable(maker) and _IS_BUILT.fullmatch(key))):
            return None
        given = {name: self._plain(item, f"{key}.{name}", True) for name, item in arguments.items()}
        return {"_target_": self._name(maker, key), **given}

    def _name(self, code: Any, key: str) -> str:
        """Its dotted name, if another process could import it by that."""
        module, name = getattr(code, "__module__", None), getattr(code, "__qualname__", "")
        if module in (None, "__main__") or getattr(sys.modules.get(str(module)), name, None) is not code:
            return self._labelled(code, key)
        if _label(key, name) in (self._saved or ()):  # it was trained in the script that it now comes from
            return self._labelled(code, key)
        if key == "algo.activation":
            from rlexp.nets.architecture import ACTIVATIONS

            if known := [short for short, kind in ACTIVATIONS.items() if kind is code]:
                return known[0]
        self.objects[f"{module}.{name}"] = code
        return f"{module}.{name}"

    def _labelled(self, thing: Any, key: str) -> str:
        named = thing.func if isinstance(thing, partial) else thing
        if not (isinstance(named, type) or inspect.isroutine(named)):
            named = type(getattr(named, "unwrapped", named))
        if not _TAKES_OBJECTS.fullmatch(key):
            hint = suggest(key, ["env", "callbacks", "dataset", *live.KEYWORDS])
            raise RequestError(f"{key} takes a plain value such as a number or text, not a {named.__name__}.{hint}")
        label = _label(key, named.__name__)
        if self.objects.setdefault(label, thing) is not thing:
            raise RequestError(
                f"Two objects for {key} are both called {named.__name__}, so their runs could not be told apart. "
                "Give each a name of its own, or pass one and vary its arguments."
            )
        return label


def _label(key: str, name: str) -> str:
    return live.label(key if key == LEARNER else key.removesuffix("._target_"), name)


def _is_an_argument(key: str) -> bool:
    return re.match(r"(eval\.)?env\.kwargs\.", key) is not None


def _is_array(value: Any) -> bool:
    return type(value).__module__ == "numpy" and hasattr(value, "tolist")


def _algo_of(learner: type) -> str:
    """The algorithm whose learner it extends."""
    modules = [kind.__module__.split(".") for kind in learner.__mro__]
    ours = [parts[2] for parts in modules if parts[:2] == ["rlexp", "learners"] and parts[2] != "learner"]
    if not ours:
        raise RequestError(
            f"{learner.__name__} extends none of rlexp's algorithms. Name the one whose agent and settings it "
            f'starts from, as in algo="dqn", learner={learner.__name__}.'
        )
    return ours[0]
