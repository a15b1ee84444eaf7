"""The one training loop. It never asks which algorithm it runs."""

from collections.abc import Callable
from time import perf_counter

from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.engines import Engine
from rlexp.run.run import Run
from rlexp.run.trainer import AgentTrainer


def train(trainer: AgentTrainer, run: Run) -> None:
    """Step until the run says stop, and tell it what happens."""
    envs, agent, engine = trainer.envs, trainer.agent, trainer.engine
    if not trainer.has_begun:
        envs.reset()
        trainer.has_begun = True
    _train_offline(trainer, run)
    on_gpu = engine.device.type != "cpu"
    while run.goes_on:
        if agent.rollout_steps == 0:
            run.begin_rollout()
        step = envs.step(agent.act(envs.obs))
        run.count(step)
        agent.observe(step)
        if on_gpu:
            _settle_for_callbacks(engine, run)
        if agent.rollout_complete:
            run.end_rollout()
            began, calls = perf_counter(), agent.updater.calls
            agent.learn()
            run.clock.note_updates(perf_counter() - began, agent.updater.calls > calls)
            if on_gpu and agent.updater.calls > calls:
                _time_on_gpu(engine, run, run.clock.note_late_updates)
        run.do_what_is_due()
    engine.settle()


def _train_offline(trainer: AgentTrainer, run: Run) -> None:
    first, engine = 0, trainer.engine
    for stage in trainer.agent.stages:
        while run.goes_on and run.progress.offline_updates < first + stage.updates:
            began = perf_counter()
            stage.learn()
            run.clock.note_offline_update(perf_counter() - began)
            if engine.device.type != "cpu":
                _time_on_gpu(engine, run, run.clock.note_offline_update)
            run.count_offline_update(stage, first)
        first += stage.updates
    engine.settle()


def _time_on_gpu(engine: Engine, run: Run, report: Callable[[float], None]) -> None:
    DEVICE_QUEUE.time_work(engine.device, report)
    _settle_for_callbacks(engine, run)


def _settle_for_callbacks(engine: Engine, run: Run) -> None:
    """A callback may keep a tensor of the state and look at it in any hook, so nothing may be left waiting."""
    if run.callbacks:
        engine.settle()
