"""Building the parts that train, from a plan. Nothing here writes a file."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch

from rlexp.agents import Context
from rlexp.agents.agent import missing_rows
from rlexp.agents.policy import Policy
from rlexp.core.env_spaces import Spaces, UnfitSpaceError
from rlexp.core.errors import RequestError
from rlexp.core.progress import Progress
from rlexp.core.streams import GLOBAL_GENERATORS, derive_seed
from rlexp.engines import Engine
from rlexp.envs import EnvRecipe, Envs
from rlexp.envs.tensor_batch import TensorEnvs
from rlexp.envs.vector import TrainingEnvs
from rlexp.learners import Learner
from rlexp.learners.weights import start_from
from rlexp.nets import PolicyNetwork
from rlexp.nets.history import ACTING
from rlexp.nets.memory import memory_widths
from rlexp.run.callbacks import Callback
from rlexp.run.evaluation import Evaluator
from rlexp.run.hardware import choose_threads
from rlexp.run.plan import Plan
from rlexp.run.policy_file import PolicyFile
from rlexp.run.run import Run
from rlexp.run.setting_warnings import point_out_flattened_pictures, point_out_pitfalls, point_out_values_read_as_text
from rlexp.run.trainer import AgentTrainer, Trainer
from rlexp.run.vector_choice import open_envs

log = logging.getLogger(__name__)

_IGNORES_STEPS = Callback.on_step


class Backend(NamedTuple):
    build: Callable[[Plan, Progress, torch.device, ExitStack, bool], Trainer]
    """The stack closes what it opens, and the flag says that a checkpoint will be loaded."""
    loop: Callable[[Any, Run], None]  # given what `build` made


def build_trainer(
    plan: Plan, progress: Progress, device: torch.device, stack: ExitStack, resuming: bool
) -> AgentTrainer:
    settings = plan.settings
    engine = Engine(settings.engine, device)
    envs = build_envs(plan, engine, stack)
    learner = build_learner(plan, envs.spaces)
    plan.memory.point_out_idle_keys()
    if not plan.config["algo"].get("encoder"):
        point_out_flattened_pictures(envs.spaces)
    context = Context(
        spaces=envs.spaces,
        n_envs=envs.n_envs,
        seed=settings.seed,
        engine=engine,
        progress=progress,
        make_buffer=plan.make_buffer,
        make_env=lambda: stack.enter_context(plan.env.make()),
        load_dataset=plan.load_dataset,
        normalize_obs=plan.env.normalize_obs,
        normalize_reward=plan.env.normalize_reward,
        frame_stack=plan.env.frames,
        tensor_envs=envs if isinstance(envs, TensorEnvs) else None,
        shows_steps=any(getattr(c.on_step, "__func__", None) is not _IGNORES_STEPS for c in plan.callbacks),
        skips_rows=envs.skips_rows,
        memory=plan.memory,
    )
    agent = plan.make_agent(learner, context)
    agent.updater.diagnose(settings.log.norms, settings.log.histograms)
    engine.watch_everything = bool(plan.callbacks) or not type(agent).__module__.startswith("rlexp.")
    progress.offline_total = sum(stage.updates for stage in agent.stages)
    if settings.init_from is not None and not resuming:
        take_saved_weights(settings.init_from, learner, agent.policy, plan.env)
    work = agent.rows_per_update * sum(network.size for network in learner.networks.values())
    engine.threads = choose_threads(settings.threads, work if device.type == "cpu" else 0)
    torch.set_num_threads(engine.threads)
    with GLOBAL_GENERATORS.seeded(0):  # engines run a function different numbers of times to capture it
        agent.prepare()
        if agent.collector is None:
            take_one_step_at_a_time(envs, agent.needs_each_step)
    envs.whole_infos = context.shows_steps or agent.needs_each_step is not None
    return AgentTrainer(envs, agent)


def take_one_step_at_a_time(envs: TrainingEnvs, needed_by: str | None) -> None:
    if envs.skips_rows and needed_by:
        raise missing_rows(needed_by)
    if isinstance(envs, TensorEnvs):
        envs.prepare_steps()
        if needed_by:
            log.info(f"Python wakes for every step, since {needed_by} needs each.")


def build_envs(plan: Plan, engine: Engine, stack: ExitStack) -> TrainingEnvs:
    point_out_values_read_as_text(plan.env)
    envs = open_envs(plan, engine, stack)
    point_out_pitfalls(found for found in envs.pitfalls if _scores_as_it_trains(plan) or not found.only_scores)
    return envs


def _scores_as_it_trains(plan: Plan) -> bool:
    return (plan.env.id, plan.env.wrappers) == (plan.eval_env.id, plan.eval_env.wrappers)


def build_learner(plan: Plan, spaces: Spaces) -> Learner:
    try:
        with GLOBAL_GENERATORS.seeded(derive_seed(plan.settings.seed, "weights")):
            learner = plan.make_learner(spaces)
    except UnfitSpaceError as error:
        fitting = "ppo, a2c or dqn" if len(spaces.action.choices) == 1 else "ppo or a2c"
        fitting = "sac, td3 or ppo" if spaces.action.continuous and spaces.action.bounded else fitting
        raise RequestError(
            f"algo={plan.algo_name} does not fit {plan.env.id}. {error} Try {fitting}; `rlexp list algos` has the rest."
        ) from error
    for name in (name for name, rate in learner.schedules.items() if not callable(rate)):
        raise learner.refusal(f"has a plain value as its schedule {name}", "Annotate that argument as Rate.")
    _require_savable_policy(learner)
    network = learner.networks[learner.acts_with].module
    if spaces.masked and not network.takes_masks:
        raise RequestError(
            f"{type(network).__name__} does not take env.action_masks. Pass its scores through rlexp.nets.masked, "
            "and set its takes_masks."
        )
    if plan.memory.memory != "none" and ACTING not in memory_widths(network):
        raise RequestError(f"{type(network).__name__} has no rlexp.nets.Memory, which algo.memory needs. Leave it out.")
    return learner


def _require_savable_policy(learner: Learner) -> None:
    if learner.acts_with not in learner.networks:
        raise learner.refusal(
            f"has no Network called {learner.acts_with}", f"Set its acts_with to one of: {', '.join(learner.networks)}."
        )
    module = learner.networks[learner.acts_with].module
    kind = type(module)
    if not (isinstance(module, PolicyNetwork) and hasattr(module, "blueprint")):
        raise RequestError(
            f"A policy file could not say how to build {kind.__name__}. Make it a rlexp.nets.PolicyNetwork, and build "
            f"it as {kind.__name__}(spaces, architecture), with any other arguments by name. A learner gets the "
            "second by taking `architecture: Architecture`."
        )
    if "." in kind.__qualname__:
        log.warning(
            f"{kind.__qualname__} is not at the top level of its module, so `rlexp eval` and load_policy will not "
            "find it. Move it there."
        )


def take_saved_weights(location: str, learner: Learner, policy: Policy, recipe: EnvRecipe) -> None:
    """Only arrays are read: the networks are those that this run's own config builds."""
    saved = PolicyFile.read(location)
    style = saved.about.get("env", {}).get("frame_style", "repeat")
    if recipe.frames > 1 and recipe.frame_style != style:
        log.warning(f"init_from={location} was trained with env.frame_style={style}. Set it so, for the same stacks.")
    if saved.spaces.masked != policy.spaces.masked:
        needed = str(saved.spaces.masked).lower()
        raise RequestError(f"init_from={location} was trained with env.action_masks={needed}. Set it so.")
    if not saved.spaces.matches(policy.spaces):
        raise RequestError(f"init_from={location} is for {saved.spaces}, and this run has {policy.spaces}.")
    theirs, ours = saved.blueprint["architecture"], policy.network.module.blueprint["architecture"]
    for key in ("activation", "memory", *(["memory_size"] if ours["memory"] != "none" else [])):
        if (value := theirs.get(key, "none")) != ours[key]:
            raise RequestError(f"init_from={location} was trained with algo.{key}={value}. Set it so.")
    if (saved.normalization is None) != (policy.normalizer is None):
        needed = str(saved.normalization is not None).lower()
        raise RequestError(f"init_from={location} was trained with env.normalize_obs={needed}. Set it so.")
    taken = start_from(learner, policy.state, saved.networks)
    if policy.normalizer is not None and saved.normalization is not None:
        policy.normalizer.load_state_dict(saved.normalization)
    log.info(f"Starting from {location}: {', '.join(taken)}.")


def build_evaluator(plan: Plan, trainer: Trainer, stack: ExitStack) -> Evaluator:
    settings, policy = plan.settings.eval, trainer.policy
    if plan.only_instance_note:  # training is over, and hands it back
        trainer.envs.close()
    evaluator = Evaluator(
        plan.eval_env,
        policy.spaces,
        n_envs=settings.n_envs,
        deterministic=settings.deterministic,
        max_episode_steps=settings.max_episode_steps,
        render=settings.render,
        video=settings.video,
        most_at_once=max(settings.episodes, plan.settings.test.episodes) if policy.can_interleave_episodes else 1,
        workers=trainer.envs.workers if isinstance(trainer.envs, Envs) else None,
    )
    stack.callback(evaluator.close)
    if not _scores_as_it_trains(plan):
        point_out_pitfalls(evaluator.pitfalls)
    with GLOBAL_GENERATORS.seeded(0):
        evaluator.prepare(policy)
    return evaluator
