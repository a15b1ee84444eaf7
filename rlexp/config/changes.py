"""Which settings may differ when a run is taken up again."""

from fnmatch import fnmatchcase
from pathlib import Path

from rlexp.config.library import Config
from rlexp.config.merging import flatten
from rlexp.core.errors import RequestError

_CIRCUMSTANCES = (
    *("steps", "max_*", "device", "threads", "engine", "render", "buffer.device"),
    *("eval.*", "test.*", "log.every_*", "log.verbose", "logger*", "checkpoint.*", "callbacks*"),
)
"""These do not change what the experiment is."""

_TUNABLE = (
    *("learning_rate*", "critic_learning_rate*", "aux_learning_rate*", "clip_range*", "target_kl", "vf_coef"),
    *("tau", "value_tau", "batch_size", "n_epochs", "gae_lambda", "gradient_steps", "train_freq", "exploration_*"),
    *("max_grad_norm", "noise.std", "target_policy_noise", "target_noise_clip", "target_entropy"),
)
"""Keys of `algo` that leave the saved state meaningful. `rlexp resume` honours them, and `resume=auto` does not."""

_NOT_SAVED = ("out", "resume", "preset")


def changed_keys(before: Config, after: Config) -> dict[str, str]:
    """Each key that differs, with its two values."""
    old, new = dict(flatten(before)), dict(flatten(after))
    return {
        key: f"{key} ({old.get(key, 'unset')} → {new.get(key, 'unset')})"
        for key in old | new
        if key not in _NOT_SAVED and old.get(key, {}) != new.get(key, {})
    }


def require_resumable(changes: dict[str, str], folder: Path, automatic: bool) -> None:
    allowed = _CIRCUMSTANCES if automatic else (*_CIRCUMSTANCES, *(f"algo.{key}" for key in _TUNABLE))
    refused = [text for key, text in changes.items() if not any(fnmatchcase(key, pattern) for pattern in allowed)]
    listed = ", ".join(refused[:4]) + (f" and {len(refused) - 4} more" if len(refused) > 4 else "")
    if refused and automatic:
        raise RequestError(
            f"{folder} holds a different run, which resume=auto leaves alone: {listed}. Choose another out."
        )
    if refused:
        raise RequestError(
            f"A resumed run cannot change {listed}. Start a new run with the change; init_from= gives it "
            "this one's weights."
        )
