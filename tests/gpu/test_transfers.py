"""How often data crosses between the host and a GPU, and what waits for what."""

import itertools

import numpy as np
import pytest
import torch

from rlexp.core import device_queue
from rlexp.core.arrays import take, to_host, write, write_later, zeros
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines import Engine
from rlexp.engines.guarded import GuardedProgram
from tests.support.parts import advance, trainer_of
from tests.support.running import pretrained, rows, small, train
from tests.support.transfers import Transfers

GPU = torch.device("cuda", 0)
ONE_EACH_WAY = ["up", "down"]
GREEDY = "algo.exploration_initial_eps=0 algo.exploration_final_eps=0"


@pytest.fixture(autouse=True)
def _without_audits(monkeypatch):
    """They make transfers of their own, at runs that depend on the clock."""
    monkeypatch.setattr(GuardedProgram, "_takes_its_turn", lambda self: False)


def transfers_in_each_step(algo, words, steps):
    trainer, counts = trainer_of(*small(algo), *words.split(), device=GPU), []
    advance(trainer, 11)
    before = trainer.agent.updater.calls
    with Transfers() as transfers:  # the first step begins with nothing waiting, unlike those that follow
        advance(trainer, 1 + steps, after_step=lambda: counts.append(len(transfers.seen)))
    found = [transfers.seen[start:end] for start, end in itertools.pairwise(counts)]
    assert trainer.facts()["updates"] > 0 and trainer.agent.updater.calls > before
    return found


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("sac", ""),
        ("sac", "buffer=prioritized buffer.n_step=3 algo.gradient_steps=3 env.normalize_obs=true"),
        ("td3", "buffer.device=cpu algo.gradient_steps=4"),
        ("dqn", f"{GREEDY} algo.train_freq=2 algo.target_update_interval=4"),
        ("dqn", f"{GREEDY} env=PointReachDiscrete buffer=her env.max_episode_steps=3"),
    ],
)
def test_a_step_with_its_updates_makes_one_upload_and_one_download(algo, words):
    assert transfers_in_each_step(algo, words, 5) == [ONE_EACH_WAY] * 5


@pytest.mark.parametrize(
    ("algo", "words", "last_step"),
    [
        ("ppo", "", ONE_EACH_WAY),  # values, advantages and updates go with the next step's upload
        ("ppo", "algo.target_kl=10 algo.n_epochs=3", [*ONE_EACH_WAY, "up", *ONE_EACH_WAY * 2]),  # looks at the flag
        ("dqn", f"{GREEDY} buffer=prioritized buffer.device=cpu algo.train_freq=12", ONE_EACH_WAY * 2),
    ],
)
def test_the_host_needs_more_at_the_end_of_some_rollouts(algo, words, last_step):
    assert transfers_in_each_step(algo, words, 12) == [ONE_EACH_WAY] * 11 + [last_step]


def test_a_whole_run_adds_no_transfer_to_a_step():
    counts = []
    for steps in (40, 60):
        with Transfers() as transfers:
            train(*small("sac"), "device=cuda", f"steps={steps}", "log.every_steps=0", "env.vector=sync")
        counts.append(np.array([transfers.seen.count(way) for way in ONE_EACH_WAY]))
    assert (counts[1] - counts[0]).tolist() == [10, 10]  # for 20 steps of two environments


@pytest.mark.parametrize("name", ["sac", "rainbow"])
def test_an_update_never_waits_for_the_gpu(name):
    trainer = trainer_of(*small(name), device="cuda")
    advance(trainer, 20)
    agent, calls = trainer.agent, trainer.facts()["updates"]
    torch.cuda.set_sync_debug_mode("error")
    try:
        agent.updater.run(agent.learner.phases[0], agent.buffer, agent.buffer.draw(16))
        agent.context.engine.settle()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.facts()["updates"] == calls + 1


def test_reads_and_writes_keep_their_order():
    column, values = zeros((3,), np.float32, GPU), np.array([1.0, 2.0])
    write_later(column, slice(0, 2), values)
    values[:] = [3, 4]
    write_later(column, [2, 1], values)
    assert take(column, torch.tensor([2, 1, 0], device=GPU)).tolist() == [3, 4, 1]
    write_later(column, slice(0, 2), values)
    write(column, slice(1, 2), np.array([5.0]))
    write_later(column, [2], np.array([6.0]))
    assert to_host(column).tolist() == [3, 5, 6]


def test_a_buffers_columns_hold_the_rows_just_added():
    trainer = trainer_of(*small("dqn"), device="cuda")
    (step,) = advance(trainer, 1)
    assert trainer.agent.buffer.columns["next_obs"][:2].tolist() == step.next_obs.tolist()


@pytest.mark.parametrize(("limit", "value"), [("_MOST_BYTES", 1024), ("_MOST_JOBS", 4)])
def test_a_full_queue_goes_without_being_asked(limit, value, monkeypatch):
    monkeypatch.setattr(device_queue, limit, value)
    queue, arrived = device_queue.DeviceQueue(), []
    for size in (*range(1, 10), 5000):
        queue.add(GPU, arrived.append, np.full(size, size % 256, np.uint8))
        assert size > 9 or len(arrived) == (size - 1) // 4 * 4
    queue.flush()
    assert [tensor.tolist() for tensor in arrived] == [[size % 256] * size for size in (*range(1, 10), 5000)]


def test_a_run_that_waits_draws_from_the_generator_of_its_own_time():
    state, draws = {"x": torch.zeros(4, device=GPU)}, []
    engine = Engine("cuda_graph", GPU)
    program = engine.compile("noise", lambda state, inputs: ({"x": torch.rand(4, device=GPU)}, {}), state, {})
    for settled in (True, False):
        with GLOBAL_GENERATORS.seeded(1):
            program.run()
            if settled:
                engine.settle()
            with GLOBAL_GENERATORS.seeded(2):
                draws.append(to_host(state["x"]).tolist())
    assert draws[0] == draws[1] != [0] * 4


@pytest.mark.parametrize(
    ("algo", "words", "each_rollout"),
    [("dqn", ["algo.gradient_steps=3"], 3), ("ppo", [], 4), ("sac", ["steps=0"], None)],
)
@pytest.mark.parametrize("vector", ["sync", "tensor"])
def test_the_time_of_updates_is_the_time_that_the_gpu_takes(algo, words, each_rollout, vector, simulated, monkeypatch):
    """The simulation's clock moves by a second for each replay, when the host waits for it."""
    looks = itertools.count()  # no clock stands quite still
    for module in ("core.device_queue", "run.loop", "run.stepping", "run.clock"):
        monkeypatch.setattr(f"rlexp.{module}.perf_counter", lambda: simulated.seconds + 1e-6 * next(looks))
    data = [] if each_rollout else pretrained("Pendulum")
    result = train(*small(algo), *data, "device=cuda", "steps=48", "log.every_steps=0", f"env.vector={vector}", *words)
    assessing = 2 * (algo == "ppo")  # the values and the advantages, in each of two rollouts
    assert result.updates > 0 and result.seconds["update"] == pytest.approx(result.updates + 2 * assessing, abs=0.01)
    if each_rollout:
        assert rows(result.folder)[-1]["time/update_mean"] == pytest.approx(each_rollout + assessing, abs=0.01)
