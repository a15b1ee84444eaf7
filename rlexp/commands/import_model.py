"""Making a run's folder from a Stable-Baselines3 zip."""

import shlex
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path

from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.overrides import values_of
from rlexp.config.plans import make_plan
from rlexp.config.saved import config_text, resolve
from rlexp.core.errors import BadEnvValueError, RequestError, RunError, suggest
from rlexp.core.files import write_json, write_text
from rlexp.envs.runner import Env
from rlexp.interop.sb3.importing import imported_policy, require_same_spaces, was_normalised
from rlexp.interop.sb3.saved_settings import SavedSettings
from rlexp.interop.sb3.stacks import likely_style
from rlexp.interop.sb3.statistics import Statistics
from rlexp.interop.sb3.weights import ON_POLICY
from rlexp.interop.sb3.zip_file import SavedModel
from rlexp.run import folder as files
from rlexp.run.assembly import build_learner
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.summary import versions

_OWN_KEYS = ("out", "normalization", "algo.activation")
_FROM_STATISTICS = ("env.normalize_obs", "env.normalize_reward")
_STYLE_NOTES = {
    "sb3": "Its frames are stacked as by VecFrameStack, after zeros. If it was trained under Gymnasium's "
    "FrameStackObservation, import it with env.frame_style=repeat.",
    "repeat": "Its frames are stacked as by Gymnasium's FrameStackObservation, with the first frame repeated.",
}


def import_model(location: str, words: Sequence[str], config_dirs: Sequence[str]) -> tuple[Path, list[str]]:
    """Returns the folder, and what the user should know about the import."""
    options, env_words = _options(words)
    model = SavedModel.read(Path(location).expanduser())
    folder = files.chosen_or_new(options.get("out"), f"imported_{model.path.stem}")
    _refuse_if_taken(folder)
    settings = SavedSettings(model, options.get("algo.activation"))
    statistics = _statistics(model, options.get("normalization"))

    n_envs = model.data.get("n_envs")
    algo = "recurrent_ppo" if model.recurrent else model.kind
    start = [f"algo={algo}", "preset=none", f"env.n_envs={n_envs if type(n_envs) is int else 1}"]
    start += ["env.action_masks=true"] if model.maskable else []
    config = resolve(compose(Library.of(config_dirs), [*start, *env_words]).config)
    noise = {"noise": config["algo"]["noise"] | settings.algo["noise"]} if "noise" in settings.algo else {}
    config["algo"] |= settings.algo | noise
    config["buffer"] |= settings.buffer
    config["env"]["normalize_obs"] = bool(statistics and statistics.observations)
    config["env"]["normalize_reward"] = bool(statistics and statistics.scales_rewards)
    config["init_from"] = str(folder.absolute() / files.FINAL_POLICY)
    command = shlex.join(["rlexp", "import", location, *words])
    plan = make_plan(config, "", command)
    guesses_style = plan.env.frames > 1 and not any("env.frame_style=" in word for word in env_words)
    if guesses_style:
        with closing(replace(plan.env, frame_stack=1).make()) as env:
            config["env"]["frame_style"] = likely_style(model, env.observation_space)
        plan = make_plan(config, "", command)

    with closing(plan.env.make()) as env:
        spaces = plan.env.spaces_of(env)
        require_same_spaces(model, spaces, plan.env.id)
        if spaces.masked:
            _require_masks(env, model)
    learner = build_learner(plan, spaces)
    policy = imported_policy(model, learner, spaces, statistics)
    steps = model.data["num_timesteps"] if type(model.data.get("num_timesteps")) is int else 0
    about = {"algo": config["algo"], "env": asdict(plan.eval_env), "steps": steps}
    _write(folder, plan, PolicyFile.of(learner, policy, about))

    notes = [f"Imported {model.path} ({algo}, {steps:,} steps) into {folder}"]
    if guesses_style and model.exported_frame_style is None:
        notes.append(_STYLE_NOTES[plan.env.frame_style])
    if spaces.masked:
        notes.append("It keeps to the environment's action masks, as env.action_masks=true does.")
    if settings.unread:
        notes.append(f"Fine-tuning will use rlexp's defaults in place of its {', '.join(settings.unread)}.")
    if "normalization" not in options and model.kind not in ON_POLICY:
        notes.append(
            "The zip does not say whether it was trained under VecNormalize. If so, add normalization=FILE.pkl."
        )
    return folder, notes


def _options(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """This command's own keys, and the words that describe the environment."""
    options, env_words = {}, []
    for word in words:
        if word.startswith("normalization="):  # a path is text, whatever it looks like
            options["normalization"] = word.partition("=")[2]
            continue
        ((key, value),) = values_of([word]).items()
        if key in _OWN_KEYS:
            options |= {} if value is None else {key: str(value)}
        elif key in _FROM_STATISTICS:
            raise RequestError(f"{key} follows the model's own statistics. Name them with normalization=FILE.pkl.")
        elif key == "env" or key.startswith(("env.", "eval.env.")):
            env_words.append(word)
        else:
            raise RequestError(
                f"Unknown key {key}.{suggest(key, ['env', *_OWN_KEYS])} `rlexp import` takes: env, env.*, "
                f"{', '.join(_OWN_KEYS)}. The rest comes from the model, and can be changed when you fine-tune it."
            )
    if not any(word.lstrip("+").startswith(("env=", "env.id=")) for word in env_words):
        raise RequestError("A zip does not name its environment. Add env=NAME, as in env=Pendulum.")
    return options, env_words


def _statistics(model: SavedModel, location: str | None) -> Statistics | None:
    if location is None and was_normalised(model):
        raise RequestError(
            f"{model.path} was trained under VecNormalize, whose statistics are in a file of their own. "
            "Add normalization=FILE.pkl, or normalization=none if it scaled only the rewards."
        )
    return None if location in (None, "none") else Statistics.read(Path(str(location)).expanduser())


def _require_masks(env: Env, model: SavedModel) -> None:
    try:
        env.reset(seed=0)
    except BadEnvValueError as error:
        raise RequestError(
            f"{model.path} is to keep to action masks, but {error}. Name the wrapper that gives them in env.wrappers, "
            "or import it with env.action_masks=false."
        ) from error


def _refuse_if_taken(folder: Path) -> None:
    try:
        files.refuse_if_taken(folder)
    except RequestError:
        raise RequestError(f"{folder} is a file or holds a run, and nothing was changed. Choose another out.") from None


def _write(folder: Path, plan: Plan, policy: PolicyFile) -> None:
    """As a finished run with no checkpoint, so that `rlexp resume` cannot train over the policy."""
    unknown = ("updates", "engine", "device", "test_return_mean", "test_return_std", "best_eval_return_mean")
    summary = {
        "format": files.SUMMARY_FORMAT,
        "status": "finished",
        "algo": plan.algo_name,
        "env": plan.env.id,
        "seed": plan.settings.seed,
        "backend": "sb3",
        "steps": policy.about["steps"],
        **dict.fromkeys(unknown),
        "seconds": dict.fromkeys(("total", "setup", "train", "collect", "update", "eval"), 0.0),
        "versions": versions(),
        "command": plan.command,
    }
    with files.claimed(folder):
        _refuse_if_taken(folder)
        try:
            policy.write(folder / files.FINAL_POLICY)
            write_json(folder / files.SUMMARY, summary)
            write_text(folder / files.CONFIG, config_text(plan.config))
        except OSError as error:
            for name in (files.FINAL_POLICY, files.SUMMARY):
                (folder / name).unlink(missing_ok=True)
            raise RunError(f"Cannot write to {folder}: {error.strerror}. Make room, or choose another out.") from error
    files.remember_as_latest(folder)
