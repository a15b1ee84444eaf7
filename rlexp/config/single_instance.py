"""What a run can do when it is given one instance of its environment, and so cannot make a second."""

from dataclasses import replace
from typing import Any

from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.envs import EnvRecipe
from rlexp.envs.live_envs import A_SECOND, is_instance, size_of
from rlexp.run.plan import Plan

_ANOTHER = "Pass a second instance as eval_env=, or a class or function as env=."


def is_an_instance(env_id: Any) -> bool:
    return live.is_label(env_id) and is_instance(live.find(env_id))


def fitted_to_an_instance(plan: Plan) -> Plan:
    """Timed evaluation would step through training's episode, so there is only the final test."""
    for prefix, recipe in (("env", plan.env), ("eval.env", plan.eval_env)):
        if is_an_instance(recipe.id):
            _refuse_what_needs_making(prefix, recipe)
    if not is_an_instance(plan.env.id):
        return plan
    instance, settings = live.find(plan.env.id), plan.settings
    if plan.env.n_envs != (size := size_of(instance) or 1):
        raise RequestError(f"env is an instance of {size:,}, so env.n_envs={plan.env.n_envs} cannot apply. {A_SECOND}")
    if size > 1:
        plan = replace(plan, env=replace(plan.env, vector="native") if plan.env.vector == "auto" else plan.env)
        if plan.env.vector != "native" or plan.env.wrappers or plan.env.frames > 1 or plan.env.curriculum:
            raise RequestError(
                "env is a batch that is made already, so it is stepped with env.vector=native, and takes no "
                f"env.wrappers, env.frame_stack or env.curriculum. {A_SECOND}"
            )
    if not (is_an_instance(plan.eval_env.id) and live.find(plan.eval_env.id) is instance):
        return plan
    timed = {f"eval.{key}": value for key, value in vars(settings.eval).items() if key.startswith("every_")}
    asked = timed | {"max_epochs": settings.limits.max_epochs, "eval.stop_at": settings.eval.stop_at is not None}
    for key in (key for key, value in asked.items() if value and settings.eval.episodes):
        raise RequestError(f"{key} needs timed evaluation, which would disturb training's only instance. {_ANOTHER}")
    mode = "human" if settings.eval.render else "rgb_array" if settings.eval.video else None
    if mode and getattr(instance, "render_mode", None) != mode:
        raise RequestError(f"env was not made with render_mode={mode!r}. Make it so, or turn render and video off.")
    if settings.eval.n_envs not in ("auto", 1):
        raise RequestError(f"env is one instance, so eval.n_envs={settings.eval.n_envs} cannot apply. {_ANOTHER}")
    tests = settings.test.episodes > 0 and not (size > 1 and plan.env.action_masks)
    settings = replace(
        settings,
        eval=replace(settings.eval, every_steps=0),
        test=settings.test if tests else replace(settings.test, episodes=0),
    )
    then = "the final test plays on it after training" if tests else "no final test"
    note = f"env is one instance, so there is no timed evaluation, and {then}. {_ANOTHER}"
    return replace(plan, settings=settings, only_instance_note=note)


def _refuse_what_needs_making(prefix: str, recipe: EnvRecipe) -> None:
    is_batch = size_of(live.find(recipe.id)) is not None
    asked = {"kwargs": recipe.kwargs, "max_episode_steps": is_batch and recipe.max_episode_steps}
    for key in (key for key, value in (asked | {"vector=async": recipe.vector == "async"}).items() if value):
        raise RequestError(f"{prefix} is an instance that is made already, so {prefix}.{key} cannot apply. {A_SECOND}")
