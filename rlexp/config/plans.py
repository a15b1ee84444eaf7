"""From a resolved config to a plan, with every key checked."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from rlexp.agents import Agent, OffPolicyAgent, OnPolicyAgent
from rlexp.agents.sequences import MemorySettings
from rlexp.buffers import Replay, Rollout
from rlexp.config.construct import Keys, keys_taken_by
from rlexp.config.hydra_keys import in_folder
from rlexp.config.intrinsic import with_intrinsic_reward
from rlexp.config.library import Config
from rlexp.config.merging import merge
from rlexp.config.saved import config_text
from rlexp.config.single_instance import fitted_to_an_instance, is_an_instance
from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.core.imports import locate
from rlexp.datasets.reading import read_dataset
from rlexp.envs import EnvRecipe
from rlexp.learners import Learner
from rlexp.loggers import Output
from rlexp.run import loop
from rlexp.run.assembly import Backend, build_trainer
from rlexp.run.callbacks import Callback
from rlexp.run.plan import Plan, Settings
from rlexp.run.vector_choice import choose_vector

_BUILT_APART = ("algo", "buffer", "env", "logger", "preset", "callbacks")


def make_plan(config: Config, preset_note: str, command: str) -> Plan:
    live.require(config)
    top = {key: value for key, value in config.items() if key not in _BUILT_APART}
    top["eval"] = {key: value for key, value in config["eval"].items() if key != "env"}
    settings: Settings = Keys(config, "", top).build(Settings)
    if settings.eval.stop_at is not None and not (settings.eval.episodes and _evaluates(settings)):
        raise RequestError("eval.stop_at needs evaluation, which is off. Set eval.every_steps and eval.episodes.")

    algo = Keys(config, "algo", {key: value for key, value in config["algo"].items() if key not in ("name", "parents")})
    learner_type, agent_type = algo.target(base=Learner), algo.target("agent", Agent)
    memory = MemorySettings(**algo.arguments(MemorySettings))
    make_learner: Callable[..., Learner] = partial(learner_type, **algo.arguments(learner_type, given=1))
    make_learner = with_intrinsic_reward(config, algo, make_learner, agent_type)
    make_agent = partial(agent_type, **algo.arguments(agent_type, given=2))
    algo.finish()

    env = Keys(config, "env", config["env"]).build(EnvRecipe)
    _require_offered(config, memory, env, learner_type, agent_type)
    plan = Plan(
        settings=settings,
        memory=memory,
        env=env,
        eval_env=eval_recipe(config),
        make_learner=make_learner,
        make_agent=make_agent,
        agent_type=agent_type,
        make_buffer=_buffer_factory(config, agent_type),
        load_dataset=_dataset_loader(config, settings, env, learner_type, agent_type),
        outputs=[_part(config, f"logger.{name}", values, Output) for name, values in config["logger"].items()],
        callbacks=_callbacks(config),
        host_only=learner_type.host_only,
        config=config,
        preset_note=preset_note,
        command=command,
    )
    if settings.log.histograms and all(type(output).histograms is Output.histograms for output in plan.outputs):
        raise RequestError("log.histograms needs a logger that shows them. Add logger=tensorboard or logger=wandb.")
    return fitted_to_an_instance(plan)


def drop_idle_keys(config: Config, typed: set[str]) -> None:
    """A learner from Python has no file of its own, so it leaves out what it does not take of its algorithm's."""
    algo = Keys(config, "algo", config["algo"])
    taken = [keys_taken_by(kind) for kind in (algo.target(base=Learner), algo.target("agent", Agent), MemorySettings)]
    if None not in taken:
        kept = typed.union({"name", "parents", "_target_", "agent", "intrinsic_reward"}, *filter(None, taken))
        for part in [config["algo"][key] for key in kept if isinstance(config["algo"].get(key), dict)]:
            kept |= (keys_taken_by(locate(part["_target_"])) or set()) if "_target_" in part else set()
        config["algo"] = {key: value for key, value in config["algo"].items() if key in kept}


def plan_in_folder(config: Config, folder: Path, preset_note: str = "", command: str = "") -> Plan:
    """Its parts are told the folder. Its saved config is not, so that the run can be moved.

    `env.vector` is saved as it was chosen, so that a resume never chooses otherwise.
    """
    plan = make_plan(in_folder(config, folder), preset_note, command)
    vector, note = choose_vector(plan)
    config = config | {"env": config["env"] | {"vector": vector}}
    chosen = replace(plan.env, vector=vector)  # type: ignore[arg-type]
    return replace(plan, env=chosen, vector_note=note, config=config, config_text=config_text(config))


def backend_of(plan: Plan) -> Backend:
    if plan.settings.backend == "sb3":
        from rlexp.interop.sb3 import backend, trainer

        return Backend(backend.build_trainer, trainer.Sb3Trainer.loop)
    return Backend(build_trainer, loop.train)


def _require_offered(
    config: Config, memory: MemorySettings, env: EnvRecipe, learner_type: type[Learner], agent_type: type[Agent]
) -> None:
    algo = f"algo={config['algo']['name']}"
    if env.action_masks and not learner_type.declares("takes_masks"):
        raise RequestError(
            f"{algo} does not take env.action_masks. Use ppo, a2c, reinforce, ppg, dqn or a variant, pqn, "
            "discrete_sac, q_table or bc. A learner of your own sets takes_masks."
        )
    if memory.memory == "none":
        return
    if not (learner_type.declares("takes_memory") and issubclass(agent_type, OnPolicyAgent | OffPolicyAgent)):
        raise RequestError(
            f"{algo} does not take algo.memory. Use ppo, a2c, dqn or a variant, pqn, sac, tqc, td3 or ddpg, or "
            "try env.frame_stack. A learner of your own sets takes_memory."
        )
    if config["dataset"] is not None:
        raise RequestError("algo.memory cannot learn from dataset=, which does not hold a memory. Leave one out.")


def _evaluates(settings: Settings) -> bool:
    others = (settings.eval.every_episodes, settings.eval.every_seconds, settings.eval.every_updates)
    return settings.eval.every_steps != 0 or any(others)


def _dataset_loader(
    config: Config, settings: Settings, env: EnvRecipe, learner_type: type[Learner], agent_type: type[Agent]
) -> Any:
    algo = f"algo={config['algo']['name']}"
    if not agent_type.collects and settings.limits.steps:
        raise RequestError(
            f"{algo} takes no environment steps, so leave steps at 0. Its budget is algo.n_epochs or algo.n_batches. "
            "To go on in the environment, start algo=ppo with init_from= its folder."
        )
    if settings.dataset is None:
        if not agent_type.collects or (config["algo"].get("pretrain") or {}).get("required"):
            raise RequestError(f"{algo} learns from demonstrations. Add dataset=; `rlexp collect` records one.")
        return None
    if learner_type.dataset_use == "none":
        raise RequestError(f"{algo} cannot learn from dataset=. Use algo=bc, awac, iql, td3_bc, rlpd or sac.")
    if settings.backend != "rlexp":
        raise RequestError("Stable-Baselines3 cannot learn from dataset=. Use backend=rlexp.")
    return partial(read_dataset, settings.dataset, actions_only=learner_type.dataset_use == "actions", env=env)


def eval_recipe(config: Config) -> EnvRecipe:
    values, changes = copy.deepcopy(config["env"]), config["eval"].get("env") or {}
    if not isinstance(changes, dict):
        raise RequestError(f"eval.env holds the env.* keys that differ. For another task: eval.env.id={changes}")
    for key in {"n_envs", "normalize_obs", "normalize_reward"} & set(changes):
        unscaled = "The policy keeps its own statistics, and scores are never scaled."
        raise RequestError(f"eval.env.{key} has no effect. {'Use eval.n_envs.' if key == 'n_envs' else unscaled}")
    if "clip_reward" in changes:
        raise RequestError("eval.env.clip_reward has no effect. Evaluation always reports whole rewards.")
    if "action_masks" in changes:
        raise RequestError("eval.env.action_masks has no effect. A policy keeps to masks if it was trained with them.")
    values["vector"] = "sync"
    if is_an_instance(changes.get("id")):  # it has been made already
        values["kwargs"] = {}
    merge(values, changes, "add")
    return Keys({"eval": {"env": config["env"]}}, "eval.env", values).build(EnvRecipe)


def _buffer_factory(config: Config, agent_type: type[Agent]) -> Any:
    buffer = Keys(config, "buffer", config["buffer"])
    buffer_type, replays = buffer.target(), issubclass(agent_type.buffer_type, Replay)
    if not (isinstance(buffer_type, type) and issubclass(buffer_type, agent_type.buffer_type)):
        needed = "replay: use buffer=uniform or buffer=prioritized" if replays else "fresh rollouts: use buffer=rollout"
        needed = needed if replays or issubclass(agent_type.buffer_type, Rollout) else "its own: leave buffer= out"
        raise RequestError(f"algo={config['algo']['name']} cannot use {buffer_type.__name__}. It learns from {needed}.")
    arguments = buffer.arguments(buffer_type, given=1 if replays else 3 if agent_type.collects else 2)
    buffer.finish()
    return partial(buffer_type, **arguments)


def _callbacks(config: Config) -> list[Callback]:
    given = config.get("callbacks") or []
    if isinstance(given, str) or (isinstance(given, dict) and "_target_" in given):
        given = [given]
    if not isinstance(given, list | dict):
        raise RequestError(f"callbacks must be a list such as [module.Class], not {given!r}.")
    named = given.items() if isinstance(given, dict) else enumerate(given)
    return [_part(config, f"callbacks.{name}", values, Callback) for name, values in named if values is not None]


def _part(config: Config, path: str, values: Any, base: type) -> Any:
    if live.is_label(values):
        if not isinstance(part := live.find(values), base):
            raise RequestError(
                f"{path} must be a {base.__module__}.{base.__name__}, unlike {live.key_and_name(values)[1]}. "
                "Make its class a subclass of that."
            )
        return part
    keys = Keys(config, path, {"_target_": values} if isinstance(values, str) else values)
    return keys.build(keys.target(base=base))
