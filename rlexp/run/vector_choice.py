"""`env.vector`: which way of stepping the environments a run takes, and opening them in that way."""

from collections.abc import Iterator
from contextlib import ExitStack

from rlexp.core.cores import own_cores
from rlexp.core.errors import RequestError
from rlexp.core.imports import check_arguments, with_tuples
from rlexp.engines import Engine
from rlexp.envs import EnvRecipe, Envs, TensorEnv
from rlexp.envs.contract import require_spaces
from rlexp.envs.live_envs import class_made_by
from rlexp.envs.native import NativeEnvs
from rlexp.envs.registry import find_creator
from rlexp.envs.tensor_batch import TensorEnvs
from rlexp.envs.vector import TrainingEnvs
from rlexp.run.plan import Plan
from rlexp.tasks.classic import TWINS

_WORTH_WORKERS = {"ale_py.": 2, "gymnasium.envs.mujoco.": 8}  # from this many environments, by entry point
_STEPS_WORTH_WORKERS = 50_000  # a worker takes about a second to start


def choose_vector(plan: Plan) -> tuple[str, str]:
    """The way, and a sentence about it."""
    recipe, spec = plan.env, plan.env.spec()
    twin, vector, why = _twin(recipe), recipe.vector, ""
    if vector == "auto":
        vector = "native" if spec.entry_point is None else "async" if _gains_from_workers(plan) else "sync"
        if twin or _tensor_class(recipe):
            needs = [*_needing_gymnasium(plan), *_slower_as_tensors(plan, twin is not None)]
            vector, why = ("sync", f", because of {needs[0]}") if needs else ("tensor", "")
        elif vector == "native" and (needs := list(_needing_gymnasium(plan))):
            vector, why = "sync", f", because of {needs[0]}"
    elif vector in ("tensor", "native") and (needs := list(_needing_gymnasium(plan))):
        raise _refusal(vector, needs)
    ways = {
        "sync": f"one after another{why}",
        "async": "in worker processes",
        "native": "in their own batched version",
        "tensor": "as tensors" + f", in rlexp's twin of {spec.id}. Evaluation plays Gymnasium's own" * bool(twin),
    }
    return vector, f"env.vector={vector} steps {recipe.n_envs:,} environment{'s' * (recipe.n_envs > 1)} {ways[vector]}"


def _refusal(vector: str, needs: list[str]) -> RequestError:
    return RequestError(f"env.vector={vector} cannot honour {', '.join(needs)}. Use env.vector=auto or sync.")


def _twin(recipe: EnvRecipe) -> type[TensorEnv] | None:
    return None if recipe.vector == "native" else TWINS.get(str(recipe.spec().entry_point))


def _tensor_class(recipe: EnvRecipe) -> type[TensorEnv] | None:
    spec = recipe.spec()
    creator = None if spec.entry_point is None or recipe.is_from_a_library else find_creator(spec, recipe.id)
    kind = class_made_by(creator)
    return kind if isinstance(kind, type) and issubclass(kind, TensorEnv) else None


def _needing_gymnasium(plan: Plan) -> Iterator[str]:
    """The settings that only environments that are stepped one by one can honour."""
    recipe, spec = plan.env, plan.env.spec()
    stacks_itself = recipe.vector == "native" and recipe.is_atari
    wanted = {
        "env.wrappers": recipe.wrappers,
        "the wrappers in its registration": spec.additional_wrappers,
        "env.frame_stack": recipe.frames > 1 and not stacks_itself,
        "env.curriculum": recipe.curriculum,
        "env.atari": recipe.atari is False if stacks_itself else recipe.atari,
        "render": plan.settings.render,
        "env.kwargs": _twin(recipe) and (recipe.kwargs or spec.kwargs),
        "env.action_masks": _twin(recipe) and recipe.action_masks,
        "env.info_keys": _twin(recipe) and recipe.info_keys,
    }
    yield from (name for name, given in wanted.items() if given)
    if recipe.vector != "native" and (kind := _tensor_class(recipe)):
        yield from _gymnasium_methods(kind)


def _gymnasium_methods(kind: type[TensorEnv]) -> Iterator[str]:
    """Those of its own that a batch would never call."""
    for method in ("reset", "step", "state_dict", "set_training_return"):
        if getattr(kind, method, None) is not getattr(TensorEnv, method, None):
            yield f"{kind.__name__}.{method}"


def _slower_as_tensors(plan: Plan, is_twin: bool) -> Iterator[str]:
    if plan.settings.backend == "sb3":
        yield "backend=sb3"
    if is_twin and not plan.agent_type.can_capture_steps():
        yield f"algo={plan.algo_name}"


def _gains_from_workers(plan: Plan) -> bool:
    recipe, entry_point = plan.env, str(plan.env.spec().entry_point)
    slow = any(entry_point.startswith(family) and recipe.n_envs >= least for family, least in _WORTH_WORKERS.items())
    lasts = plan.settings.limits.steps >= _STEPS_WORTH_WORKERS
    return slow and lasts and recipe.is_stock and own_cores() > 1 and not plan.settings.render


def open_envs(plan: Plan, engine: Engine, stack: ExitStack) -> TrainingEnvs:
    recipe, settings = plan.env, plan.settings
    envs: TrainingEnvs
    if recipe.vector == "tensor":
        envs = TensorEnvs(_tensor_env(recipe), recipe, settings.seed, engine)
    elif recipe.vector == "native":
        envs = NativeEnvs(recipe, settings.seed)
    else:
        envs = Envs(recipe, settings.seed, record=settings.checkpoint.replay_env, render=settings.render)
    stack.callback(envs.close)
    return envs


def _tensor_env(recipe: EnvRecipe) -> TensorEnv:
    spec, env = recipe.spec(), None
    if twin := _twin(recipe):
        return twin()
    if spec.entry_point is not None and not recipe.is_from_a_library:
        creator, kwargs = find_creator(spec, recipe.id), spec.kwargs | with_tuples(recipe.kwargs)
        check_arguments(creator, f"env.kwargs of {spec.id}", kwargs)
        env = creator(**kwargs)
    if not isinstance(env, TensorEnv):
        if env is not None:
            env.close()
        raise RequestError(
            f"env.vector=tensor needs a rlexp.envs.TensorEnv or a classic control task, unlike {recipe.id}. "
            "Use env.vector=auto."
        )
    if needs := list(_gymnasium_methods(type(env))):  # a function hides the class until now
        raise _refusal("tensor", needs)
    require_spaces(env, recipe.id)
    return env
