"""`backend=sb3`: Stable-Baselines3 trains, on our settings and environments, from our initial weights."""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import torch
from stable_baselines3.common.vec_env import VecEnv

from rlexp.agents.policy import Policy
from rlexp.buffers.placement import require_host_memory
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.core.progress import Progress
from rlexp.core.streams import derive_seed
from rlexp.engines import Engine
from rlexp.interop.sb3 import model as sb3_model
from rlexp.interop.sb3.envs import EnvsAdapter
from rlexp.interop.sb3.settings import SCHEDULE_KEYS, kind_of, lacking, model_arguments
from rlexp.interop.sb3.spaces import unfit_spaces
from rlexp.interop.sb3.trainer import Sb3Trainer
from rlexp.interop.sb3.weights import ON_POLICY
from rlexp.learners import Learner
from rlexp.learners.weights import save_parts
from rlexp.nets import Architecture
from rlexp.nets.memory import memory_widths
from rlexp.run.assembly import build_envs, build_learner, take_one_step_at_a_time, take_saved_weights
from rlexp.run.hardware import choose_threads
from rlexp.run.plan import Plan

_BUFFER_VALUES: dict[str, tuple[str, ...]] = {
    "_target_": ("rlexp.buffers.Replay", "rlexp.buffers.Rollout"),
    "sampler": ("uniform",),
    "device": ("auto", "cpu"),
}


def build_trainer(plan: Plan, progress: Progress, device: torch.device, stack: ExitStack, resuming: bool) -> Sb3Trainer:
    settings, kind = plan.settings, kind_of(plan.config["algo"])
    _refuse(list(_lacking_settings(plan)))
    engine = Engine(settings.engine, device)
    envs = build_envs(plan, engine, stack)
    take_one_step_at_a_time(envs, "Stable-Baselines3")
    spaces, learner = envs.spaces, build_learner(plan, envs.spaces)
    _refuse(list(_lacking_for(spaces, plan)))

    normalizer = ObservationNormalizer(spaces.observation) if plan.env.normalize_obs else None
    network, state = learner.networks[learner.acts_with], learner.initial_state(device)
    policy = Policy(network, state, engine, spaces, normalizer)
    if settings.init_from is not None and not resuming:
        take_saved_weights(settings.init_from, learner, policy, plan.env)

    arguments, adapter = _arguments(plan, learner, spaces), EnvsAdapter(envs)
    env: VecEnv = adapter
    if plan.env.normalize_obs or plan.env.normalize_reward:
        switches = plan.env.normalize_obs, plan.env.normalize_reward
        env = sb3_model.normalised(adapter, spaces.observation, *switches, arguments["gamma"])
        if normalizer is not None:
            sb3_model.give_statistics(env, normalizer, spaces.observation)
    model = sb3_model.build_model(kind, env, spaces, arguments | {"device": device})
    model.action_space.seed(derive_seed(settings.seed, "exploration"))  # the rest draws on the run's global seed
    translation = sb3_model.translation_for(kind, model, spaces)
    sb3_model.write_weights(model, translation.to_sb3(save_parts(learner.networks, state)))

    rollout = model.n_steps * envs.n_envs
    rows = min(arguments.get("batch_size", rollout), rollout) if kind in ON_POLICY else arguments["batch_size"]
    work = rows * sum(network.size for network in learner.networks.values())
    threads = choose_threads(settings.threads, work if device.type == "cpu" else 0)
    torch.set_num_threads(threads)
    return Sb3Trainer(model, translation, envs, adapter, learner, policy, progress, threads)


def _arguments(plan: Plan, learner: Learner, spaces: Spaces) -> dict[str, Any]:
    algo, buffer = plan.config["algo"], plan.config["buffer"]
    architecture = Architecture(**learner.networks[learner.acts_with].module.blueprint["architecture"])
    arguments = model_arguments(algo, architecture, plan.env.n_envs, spaces)
    arguments |= {name: schedule for name, schedule in learner.schedules.items() if name in SCHEDULE_KEYS}
    observation_bytes = spaces.observation.rows(1).nbytes
    if kind_of(algo) in ON_POLICY:
        memory_bytes = 4 * sum(memory_widths(learner.networks[learner.acts_with].module).values())
        require_host_memory(2 * arguments["n_steps"] * plan.env.n_envs * (observation_bytes + memory_bytes))
        return arguments
    require_host_memory(2 * int(buffer["capacity"]) * observation_bytes)
    return arguments | {"buffer_size": int(buffer["capacity"]), "n_steps": int(buffer["n_step"])}


def _lacking_settings(plan: Plan) -> Iterator[str]:
    yield from lacking(plan.config["algo"], plan.env.n_envs, plan.env.action_masks).values()
    if plan.settings.engine not in ("auto", "eager"):
        yield f"engine={plan.settings.engine}"
    yield from (f"log.{key}=true" for key in ("norms", "histograms") if getattr(plan.settings.log, key))
    if plan.env.curriculum and isinstance(plan.config["algo"].get("ent_coef"), str):
        yield "env.curriculum with a learned algo.ent_coef, which each new stage resets"
    buffer = plan.config["buffer"]
    if buffer["_target_"].endswith(".HindsightReplay"):
        raise RequestError("backend=sb3 does not drive Stable-Baselines3's HER. For buffer=her, use backend=rlexp.")
    if buffer["_target_"] not in _BUFFER_VALUES["_target_"]:
        yield "buffer=prioritized" if buffer["_target_"].endswith(".PrioritizedReplay") else buffer["_target_"]
        return
    for key, value in buffer.items():
        if key not in ("capacity", "n_step") and value not in _BUFFER_VALUES.get(key, (None, False)):
            yield f"buffer.{key}={value}"


def _lacking_for(spaces: Spaces, plan: Plan) -> Iterator[str]:
    yield from unfit_spaces(spaces)
    if len(spaces.observation.fields) > 1 and (n_step := plan.config["buffer"].get("n_step", 1)) > 1:
        yield f"buffer.n_step={n_step} with Dict or Tuple observations"


def _refuse(missing: list[str]) -> None:
    if missing:
        raise RequestError(
            f"Stable-Baselines3 has no counterpart for {'; '.join(missing)}. "
            f"Change {'those' if len(missing) > 1 else 'that'}, or use backend=rlexp."
        )
