"""Checking config values against a constructor's signature, and building what a `_target_` names."""

import dataclasses
import inspect
import types
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from rlexp.config.library import Config
from rlexp.config.merging import unknown_key
from rlexp.config.separators import separator_hint
from rlexp.core.checks import KeyGroup, number, whole
from rlexp.core.errors import RequestError, suggest
from rlexp.core.imports import locate, with_tuples

_SCALARS: dict[Any, Callable[[Any], Any]] = {int: whole(), float: number()}


class Keys:
    """The values under one key of the config, and a record of which have been asked for."""

    def __init__(self, config: Config, path: str, values: Any, outer: "Keys | None" = None) -> None:
        if not isinstance(values, Mapping):
            raise RequestError(f"{path} must hold keys and values, and is {values!r}.")
        self._config, self._prefix, self._values, self._outer = (config, f"{path}." if path else "", values, outer)
        self._used: set[str] = set()

    def take(self, key: str) -> Any:
        self._used.add(key)
        if key not in self._values:
            raise RequestError(f"{self._prefix}{key} is missing. Add it to the config.")
        return self._values[key]

    def target(self, key: str = "_target_", base: type = object) -> Any:
        found = locate(self.take(key))
        if not callable(found) or (base is not object and not (isinstance(found, type) and issubclass(found, base))):
            raise RequestError(
                f"{self._prefix}{key} must name a subclass of {base.__name__}, unlike {self._values[key]}."
            )
        return found

    def arguments(self, target: Callable[..., Any], given: int = 0) -> dict[str, Any]:
        """Checked arguments for all but the first `given` parameters.

        A part's argument that is not among its own keys may be among its owner's, as `algo.gamma` is.
        """
        parameters, takes_any = _parameters(target)
        arguments = {}
        for parameter in parameters[given:]:
            name, kind = parameter.name, parameter.annotation
            if _is_a_group(kind):
                arguments[name] = kind(**self.arguments(kind))
                continue
            owner = self._outer if name not in self._values and self._outer and name in self._outer._values else self
            if name not in owner._values and parameter.default is parameter.empty:
                self._blame_the_annotation(target, parameter)
            if name in owner._values or parameter.default is parameter.empty:
                # Keys with no `_target_` are for the class of the default.
                untargeted = isinstance(value := owner._values.get(name), dict) and "_target_" not in value
                is_a_part = isinstance(kind, type) and dataclasses.is_dataclass(kind)
                refines = untargeted and is_a_part and isinstance(parameter.default, kind)
                arguments[name] = owner._checked(name, type(parameter.default) if refines else kind)
        if takes_any:
            arguments |= {key: self._checked(key, Any) for key in self._values if key not in self._used}
        return arguments

    def _blame_the_annotation(self, target: Callable[..., Any], parameter: inspect.Parameter) -> None:
        """An argument that no key fills may be one that should gather several, as `Architecture` does."""
        name, kind = parameter.name, parameter.annotation
        argument = f"the argument {name} of {getattr(target, '__name__', target)}"
        if isinstance(kind, str):
            raise RequestError(
                f"The annotation `{kind}` of {argument} cannot be evaluated, and there is no key {self._prefix}{name}. "
                "Import its names at the top of the module, outside `if TYPE_CHECKING`, or add the key."
            )
        if not self._prefix.startswith("algo."):
            return
        inherited = [_signature(base).get(name) for base in getattr(target, "__mro__", ())[1:-1]]
        named = [group for group in KeyGroup.__subclasses__() if group.__name__.lower() == name]
        for meant in filter(_is_a_group, [*get_args(kind), *(p.annotation for p in inherited if p), *named]):
            raise RequestError(
                f"Annotate {argument} as {meant.__name__}, from {meant.__module__}. That annotation is what gathers "
                "it from several keys."
            )
        if kind is parameter.empty:
            raise RequestError(
                f"There is no key {self._prefix}{name}, and {argument} has no annotation. Add the key, or annotate "
                "the argument as Architecture or Optimization if it stands for the network's or the optimiser's keys."
            )

    def finish(self) -> None:
        for key in self._values:
            if key not in self._used:
                raise unknown_key(f"{self._prefix}{key}", self._config)

    def build(self, target: Callable[..., Any] | None = None) -> Any:
        target = target or self.target()
        if "_partial_" in self._values and self.take("_partial_"):
            return partial(target, **{key: self._checked(key, Any) for key in self._values if key not in self._used})
        try:
            arguments = self.arguments(target)
        except RequestError:
            self._blame_a_misspelling(target)
            raise
        if dataclasses.is_dataclass(target) and len(arguments) < len(dataclasses.fields(target)):
            self._blame_a_misspelling(target)  # the config lacks some of its keys, so cannot suggest them
        self.finish()
        return target(**arguments)

    def _blame_a_misspelling(self, target: Callable[..., Any]) -> None:
        parameters, takes_any = _parameters(target)
        names = {parameter.name for parameter in parameters}
        if self._prefix and not takes_any and (unknown := set(self._values) - self._used - names):
            raise RequestError(
                f"Unknown key {self._prefix}{min(unknown)}.{suggest(min(unknown), names)} "
                f"{target.__name__} takes: {', '.join(sorted(names))}."
            )

    def _checked(self, key: str, kind: Any) -> Any:
        value = self.take(key)
        try:
            return self._convert(value, kind, f"{self._prefix}{key}")
        except ValueError as error:
            shown = str(value).lower() if isinstance(value, bool) else "null" if value is None else repr(value)
            hint = " Write null for none." if value in ("None", "none") and "null" in str(error) else ""
            hint += separator_hint(value)
            raise RequestError(f"{self._prefix}{key} must be {error}, not {shown}.{hint}") from None

    def _convert(self, value: Any, kind: Any, path: str) -> Any:
        """Raises `ValueError` with what was expected."""
        origin, parts = get_origin(kind), get_args(kind)
        if origin in (Union, types.UnionType):
            wanted = []
            for part in parts:
                try:
                    return self._convert(value, part, path)
                except ValueError as error:
                    wanted.append(str(error))
            raise ValueError(", or ".join(wanted))
        if origin is dict or kind is dict:  # left as it is, even with a `_target_`: it is a blueprint
            return _require(value, isinstance(value, dict), "a mapping such as {key:value}")
        if origin is Annotated:
            check = parts[1]
            if not callable(check):
                return self._convert(value, parts[0], path)
            return check(value if parts[0] is str and isinstance(value, str) else self._convert(value, Any, path))
        if origin is Literal:
            fits = any(value == part and type(value) is type(part) for part in parts)
            return _require(value, fits, ("one of " if len(parts) > 1 else "") + ", ".join(map(str, parts)))
        if origin is list:
            items = _require(value, isinstance(value, list), "a list such as [a,b]")
            return [self._convert(item, parts[0], f"{path}.{i}") for i, item in enumerate(items)]
        if kind in _SCALARS:
            return _SCALARS[kind](value)
        if kind is bool:
            return _require(value, isinstance(value, bool), "true or false")
        if kind is str:
            return str(_require(value, isinstance(value, str | int) and not isinstance(value, bool), "text"))
        if kind is type(None):
            return _require(value, value is None, "null")
        return self._object(value, kind, path)

    def _object(self, value: Any, kind: Any, path: str) -> Any:
        of_ours = isinstance(kind, type) and kind.__module__.startswith("rlexp.")
        if isinstance(value, dict) and "_target_" in value:
            try:
                value = Keys(self._config, path, value, self if self._prefix == "algo." else None).build()
            except ValueError as error:  # the user's own, which must not pass for a mismatch of types
                raise RuntimeError(f"{path} could not be built: {error}") from error
        elif isinstance(value, dict) and isinstance(kind, type) and dataclasses.is_dataclass(kind):
            return Keys(self._config, path, value).build(kind)
        else:
            value = with_tuples(value)
        if of_ours:
            _require(value, isinstance(value, kind), f"a {kind.__name__}, given as a mapping")
        return value


def _require(value: Any, fits: bool, expected: str) -> Any:
    if not fits:
        raise ValueError(expected)
    return value


def keys_taken_by(target: Callable[..., Any]) -> set[str] | None:
    """None if it takes any."""
    parameters, takes_any = _parameters(target)
    groups = [p.annotation for p in parameters if _is_a_group(p.annotation)]
    gathered = {key for group in groups for key in keys_taken_by(group) or ()}
    return None if takes_any else gathered | {parameter.name for parameter in parameters}


def _is_a_group(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, KeyGroup)


def _signature(owner: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """An annotation that exists only for type checkers stays text, and spoils none of the others."""
    try:
        return inspect.signature(owner, eval_str=True).parameters
    except NameError:
        parameters = dict(inspect.signature(owner).parameters)
    names = getattr(inspect.unwrap(owner.__init__ if isinstance(owner, type) else owner), "__globals__", {})  # type: ignore[misc]
    for name, parameter in parameters.items():
        with suppress(NameError, TypeError):
            parameters[name] = parameter.replace(annotation=eval(parameter.annotation, names))
    return parameters


def _parameters(target: Callable[..., Any]) -> tuple[list[inspect.Parameter], bool]:
    """Its named parameters, and whether it takes any others. A class with `**kwargs` has its parent's too."""
    named: dict[str, inspect.Parameter] = {}
    owners = [kind for kind in target.__mro__[:-1] if "__init__" in vars(kind)] if isinstance(target, type) else None
    takes_any = False
    for owner in [target] if owners is None else owners:
        try:
            parameters = _signature(owner)
        except ValueError:  # written in C
            return [], True
        own = {name: p for name, p in parameters.items() if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        by_position = {name: p for name, p in named.items() if p.kind is not p.KEYWORD_ONLY}
        named = by_position | own | named
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        if not takes_any:
            break
    return list(named.values()), takes_any
