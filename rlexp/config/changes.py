"""Which settings may differ when a run is taken up again."""

from fnmatch import fnmatchcase
from pathlib import Path

from rlexp.config.library import Config
from rlexp.config.merging import flatten
from rlexp.core.errors import RequestError, some
from rlexp.run.labels import LABELS

_CIRCUMSTANCES = (
    *("steps", "max_*", "device", "threads", "engine", "render", "buffer.device", "env.vector", "env.workers"),
    "dataset",  # it may have moved; the checkpoint makes sure that its rows are the same
    *("eval.*", "test.*", "log.every_*", "log.verbose", "logger*", "checkpoint.*", "callbacks*"),
    *("log.norms", "log.histograms"),
    *("log.code_megabytes", *LABELS),
)
"""These do not change what the experiment is."""

_TUNABLE = (
    *("learning_rate*", "critic_learning_rate*", "aux_learning_rate*", "clip_range*", "target_kl", "vf_coef"),
    *("tau", "value_tau", "batch_size", "n_epochs", "n_batches", "gae_lambda", "gradient_steps", "train_freq"),
    "exploration_*",
    *("max_grad_norm", "noise.std", "target_policy_noise", "target_noise_clip", "target_entropy"),
)
"""Keys of `algo` that leave the saved state meaningful. `rlexp resume` honours them, and `resume=auto` does not."""

_NOT_SAVED = ("out", "resume", "preset")


def changed_keys(before: Config, after: Config) -> dict[str, str]:
    """Each key that differs, with its two values."""
    old, new = dict(flatten(before)), dict(flatten(after))
    return {
        key: f"{key} ({_shown(old, key)} → {_shown(new, key)})"
        for key in old | new
        if key not in _NOT_SAVED and old.get(key, {}) != new.get(key, {})
    }


def keep_the_kind_of_environments(config: Config, before: Config) -> None:
    """`auto` means what it chose at the first start. Only `sync` and `async` save the same state as each other."""
    now, then = config["env"]["vector"], before["env"]["vector"]
    if now == "auto":
        config["env"]["vector"] = then
    elif now != then and {now, then} != {"sync", "async"}:
        raise RequestError(
            f"This run began with env.vector={then}, and cannot go on with {now}. Start a new run with the change; "
            "init_from= gives it this one's weights."
        )


def _shown(values: Config, key: str) -> str:
    value = values.get(key, "unset")
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def require_resumable(changes: dict[str, str], folder: Path, automatic: bool) -> None:
    refused = _refused(changes, automatic)
    if refused and automatic:
        raise RequestError(
            f"{folder} holds a different run, which resume=auto leaves alone: {some(refused)}. Choose another out."
        )
    if refused:
        raise RequestError(
            f"A resumed run cannot change {some(refused)}. Start a new run with the change; init_from= gives it "
            "this one's weights, if its networks and spaces are the same."
        )


def require_same_run(folder: Path, config: Config, saved: Config) -> None:
    """`saved` is a checkpoint's. It differs if `config.yaml` was edited, or the checkpoint is another run's."""
    config = config | {"horizon": _horizon(config)}
    saved = saved | {"horizon": _horizon(saved) or config["horizon"]}  # a run of no steps has none yet
    in_both = dict(flatten(config)).keys() & dict(flatten(saved)).keys()  # a later release may have more keys
    changes = {key: text for key, text in changed_keys(saved, config).items() if key in in_both}
    if refused := _refused(changes, automatic=False):
        raise RequestError(
            f"The newest checkpoint in {folder} was saved with other settings than its config.yaml has: "
            f"{some(refused)}. Put config.yaml back as it was, or remove a checkpoint that is another run's."
        )


def is_another_experiment(saved: Config, config: Config) -> bool:
    """Keys that a later release added, and the `horizon` that extending a run sets, make no difference."""
    had = dict(flatten(saved)).keys() - {"format", "horizon"}
    return bool(
        _refused({key: text for key, text in changed_keys(saved, config).items() if key in had}, automatic=True)
    )


def _horizon(config: Config) -> float:
    return config["steps"] if config["horizon"] is None else config["horizon"]


def fit_to_this_machine(config: Config, named: set[str]) -> None:
    """Saved settings that cannot work on the device at hand become `auto`, unless the user has `named` them anew."""
    from rlexp.run.hardware import finds_gpu

    if "device" not in named and str(config["device"]).startswith("cuda") and not finds_gpu(config["device"]):
        config["device"] = "auto"
    on_gpu = finds_gpu(str(config["device"]))
    if "engine" not in named and config["engine"] == ("cpu_graph" if on_gpu else "cuda_graph"):
        config["engine"] = "auto"
    if "buffer.device" not in named and config["buffer"].get("device") == "cuda" and not on_gpu:
        config["buffer"]["device"] = "auto"


def _refused(changes: dict[str, str], automatic: bool) -> list[str]:
    allowed = _CIRCUMSTANCES if automatic else (*_CIRCUMSTANCES, *(f"algo.{key}" for key in _TUNABLE))
    return [text for key, text in changes.items() if not any(fnmatchcase(key, pattern) for pattern in allowed)]
