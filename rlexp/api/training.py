"""Training one run, or many."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.api.calls import Location, Override, names_an_object, path_of, request_of, with_the_instances_size, words_of

if TYPE_CHECKING:
    from rlexp.commands.search import SearchResult
    from rlexp.commands.sweep import SweepResult
    from rlexp.run.result import Result


def train(*overrides: Override, config_dir: Location | None = None, **settings: Any) -> Result:
    """Train as the command line would: `train("algo.gamma=0.9", algo="ppo", env=make_env, steps=20_000)`.

    An override is text, a YAML file or a mapping from keys to values, and a keyword is one more key. `env`,
    `eval_env`, `encoder`, `learner`, `callbacks`, `prices` and `dataset` take objects.
    """
    from rlexp.commands.train import train

    with words_of(overrides, settings) as words:
        return train(request_of([], with_the_instances_size(words), config_dir))


def resume(run: Location, *overrides: Override, config_dir: Location | None = None, **settings: Any) -> Any:
    """Continue a stopped run, sweep or search, or extend a finished one with `steps=`. The result is of its kind."""
    from rlexp.commands.resume import resume
    from rlexp.run.folder import SEARCH, SWEEP

    location = path_of(run)
    root = Path(location).expanduser()
    if not ((root / SWEEP).exists() or (root / SEARCH).exists()):
        with words_of(overrides, settings, run) as words:
            return resume(location, request_of(["resume", location], words, config_dir))
    from rlexp.commands.luggage import leaving_the_script
    from rlexp.commands.search import SearchResult, resume_search
    from rlexp.commands.sweep import SweepResult, resume_sweep

    with words_of(overrides, settings, run, sweeping=True) as words, leaving_the_script(words):
        changes = [word for word in words if not names_an_object(word)]  # each job knows which are its own
        request = request_of(["resume", location], changes, config_dir)
        if (root / SWEEP).exists():
            return SweepResult(root, resume_sweep(root, request))
        return SearchResult.of(*resume_search(root, request))


def sweep(*overrides: Override, config_dir: Location | None = None, **settings: Any) -> SweepResult:
    """Train every combination of the lists and ranges: `sweep(algo=["dqn", "ppo"], env="CartPole", seed=range(5))`."""
    from rlexp.commands.luggage import leaving_the_script
    from rlexp.commands.sweep import sweep

    with words_of(overrides, settings, sweeping=True) as words, leaving_the_script(words):
        return sweep(request_of(["-m"], with_the_instances_size(words), config_dir))


def search(*overrides: Override, config_dir: Location | None = None, **settings: Any) -> SearchResult:
    """Search for settings: `search(algo="sac", env="Pendulum", search={"trials": 20})`. A list is a key's choices."""
    from rlexp.commands.luggage import leaving_the_script
    from rlexp.commands.search import SearchResult, search

    with words_of(overrides, settings, sweeping=True) as words, leaving_the_script(words):
        return SearchResult.of(*search(request_of(["search"], with_the_instances_size(words), config_dir)))
