"""A search space, from `conf/search/` and the command line, both in Hydra's sweep syntax."""

from hydra.core.override_parser.types import IntervalSweep, Override

from rlexp.config.library import Config
from rlexp.config.merging import flatten
from rlexp.config.overrides import parse
from rlexp.config.request import Request
from rlexp.config.sweep_values import choices, is_addition
from rlexp.core.errors import RequestError, suggest
from rlexp.study.search.space import Dimension


def search_space(request: Request, name: str | None, config: Config) -> dict[str, Dimension]:
    """A key with several values on the command line is searched, and one with a single value is held there."""
    start = dict(flatten(config))
    space = {o.key_or_group: o for o in _declared(request, name, config) if name or o.key_or_group in start}
    given = parse(request.words, sweeping=True)
    for group in {override.key_or_group for override in given if is_addition(override.get_key_element())}:
        if len(own := [o for o in given if o.key_or_group == group]) > 1 and any(o.is_sweep_override() for o in own):
            raise RequestError(f"To search over {group} and add another, give whole lists: '{group}=[a,c],[b,c]'.")
    space |= {override.key_or_group: override for override in given}
    space = {key: override for key, override in space.items() if override.is_sweep_override()}
    for key in space.keys() & {"seed", "algo", "env", "out", "jobs", "resume", "tags"}:
        remedy = "Set search.seeds." if key == "seed" else "Give it one value."
        raise RequestError(f"{key} cannot be searched over. {remedy}")
    if not space:
        raise RequestError("There is nothing to search. Add a range, such as 'algo.tau=interval(0.001,0.1)'.")
    return {key: _dimension(request, override, start.get(key)) for key, override in space.items()}


def fixed_words(request: Request) -> list[str]:
    """Those with a single value."""
    return [str(o.input_line) for o in parse(request.words, sweeping=True) if not o.is_sweep_override()]


def _declared(request: Request, name: str | None, config: Config) -> list[Override]:
    library, options = request.library, request.library.options("search")
    if name == "none":
        return []
    if name is not None and name not in options:
        raise RequestError(f"There is no search.space={name}.{suggest(name, options)} Add conf/search/{name}.yaml.")
    lineage = [name, config["algo"].get("name"), *config["algo"].get("parents", [])]
    path = next((f"search/{algo}" for algo in lineage if algo in options), None)
    entries = flatten(library.load(path, "")) if path else ()
    return parse([f"{key}={_written(values)}" for key, values in entries], sweeping=True)


def _written(values: object) -> str:
    """A YAML list is a list of choices."""
    if not isinstance(values, list):
        return str(values)
    listed = ",".join("null" if value is None else str(value) for value in values)
    return listed if len(values) > 1 else f"choice({listed})"  # Hydra's choice() cannot hold null


def _dimension(request: Request, override: Override, start: object) -> Dimension:
    sweep = override.value()
    if not isinstance(sweep, IntervalSweep):
        return Dimension(choices=tuple(word.partition("=")[2] for word in choices(request, override)))
    log, low, high = "log" in sweep.tags, sweep.start, sweep.end
    assert low is not None and high is not None
    if not float("-inf") < low < high < float("inf") or (log and low <= 0):
        raise RequestError(f"{override.input_line} must run from low to high, and above 0 on a log scale.")
    prefix = "lin_" if str(start).startswith("lin_") else ""
    return Dimension(low=low, high=high, log=log, whole=isinstance(low, int), prefix=prefix)
