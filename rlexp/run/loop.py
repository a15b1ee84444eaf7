"""The one training loop. It never asks which algorithm it runs."""

from time import perf_counter

from rlexp.core.device_queue import DEVICE_QUEUE
from rlexp.run.run import Run
from rlexp.run.stepping import ManySteps, OneStep
from rlexp.run.trainer import AgentTrainer


def train(trainer: AgentTrainer, run: Run) -> None:
    """Step until the run says stop, and tell it what happens."""
    agent = trainer.agent
    stepping = OneStep(trainer, run) if agent.collector is None else ManySteps(trainer, run)
    if not trainer.has_begun:
        trainer.envs.reset()
        trainer.has_begun = True
    _train_offline(trainer, run, stepping)
    while stepping.owes_a_report or run.goes_on:
        if agent.rollout_steps == 0:
            if stepping.plans and stepping.run_planned_rollouts():
                stepping.report()
                continue
            run.begin_rollout()
        stepping.collect()
        if agent.rollout_complete:
            run.end_rollout()
            stepping.begin_updates()
            agent.learn()
            stepping.end_updates()
        stepping.report()
    trainer.engine.settle()


def _train_offline(trainer: AgentTrainer, run: Run, stepping: OneStep) -> None:
    first, engine = 0, trainer.engine
    for stage in trainer.agent.stages:
        while run.goes_on and run.progress.offline_updates < first + stage.updates:
            began = perf_counter()
            stage.learn()
            run.clock.note_offline_update(perf_counter() - began)
            if engine.device.type != "cpu":
                DEVICE_QUEUE.time_work(engine.device, run.clock.note_offline_update)
                stepping.settle_for_callbacks()
            run.count_offline_update(stage, first)
        first += stage.updates
    engine.settle()
