"""From `-m` and its lists of values to the words of each job."""

from dataclasses import replace
from itertools import islice

from hydra.core.override_parser.types import Override

from rlexp.config.composition import SEVERAL_AT_ONCE
from rlexp.config.overrides import is_about_launching, parse
from rlexp.config.request import Request
from rlexp.core.errors import RequestError
from rlexp.run.labels import LABELS

MOST_JOBS = 10_000


def sweep_values(request: Request) -> tuple[dict[str, list[str]], set[str], list[str]]:
    """Each key's `key=value` words, those of them that are swept over, and the words that are the whole sweep's."""
    overrides = _last_of_each_key(_with_declared(request))
    of_the_sweep = [
        overrides.pop(key) for key in list(overrides) if key in ("out", "resume") or is_about_launching(f"{key}=")
    ]
    single = [*of_the_sweep, *(override for override in overrides.values() if override.key_or_group in LABELS)]
    if several := [override.key_or_group for override in single if override.is_sweep_override()]:
        raise RequestError(f"{several[0]} belongs to the whole sweep, and takes one value.")
    shared = [str(override.input_line) for override in of_the_sweep]
    values = {key: choices(request, override) for key, override in overrides.items()}
    swept = {word for key, override in overrides.items() if override.is_sweep_override() for word in values[key]}
    return values, swept, shared


def _with_declared(request: Request) -> list[Override]:
    """The command line's overrides, after those that an experiment declares in `hydra.sweeper.params`."""
    overrides = parse(request.words, sweeping=True)
    first = [choices(request, override)[0] for override in overrides]
    try:
        hydra = replace(request, words=first).compose(complete=False).hydra
    except RequestError:  # that job's own fault, which it will report
        hydra = replace(request, words=[word for word in first if "experiment=" in word]).compose(complete=False).hydra
    declared = (hydra.get("sweeper") or {}).get("params") or {}
    return [*parse([f"{key}={values}" for key, values in declared.items()], sweeping=True), *overrides]


def _last_of_each_key(overrides: list[Override]) -> dict[str, Override]:
    """But every `+experiment=` and `+logger=` counts."""
    keys = [override.get_key_element() for override in overrides]
    keys = [f"{key} {place}" if is_addition(key) else key for place, key in enumerate(keys)]
    return dict(zip(keys, overrides, strict=True))


def is_addition(key: str) -> bool:
    return key.startswith("+") and key.lstrip("+") in SEVERAL_AT_ONCE


def choices(request: Request, override: Override) -> list[str]:
    """`key=value` for each of its values."""
    if not override.is_sweep_override():
        return [str(override.input_line)]
    if not override.is_discrete_sweep():
        raise RequestError(
            f"{override.input_line} is not a list of values. Give them one by one, or use `rlexp search`."
        )
    override.config_loader = request.library.repository  # type: ignore[assignment]  # for glob(…)
    if not (values := list(islice(override.sweep_string_iterator(), MOST_JOBS + 1))):
        raise RequestError(f"{override.input_line} has no values.")
    return [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]
