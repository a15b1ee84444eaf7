"""Training, evaluation, checkpoints, resume and export on a GPU."""

import numpy as np
import onnxruntime
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.run.callbacks import Callback
from tests.support.parity import assert_same_updates
from tests.support.parts import advance_alike, state_of, trainer_of
from tests.support.probes import probe
from tests.support.running import rows, small, train
from tests.support.stopping import LOGGED, assert_same_run, callbacks, part, stop_at
from tests.support.variants import NEURAL_VARIANTS

ON_THE_HOST = {
    "sac-host-buffer": lambda: [*small("sac"), "buffer.device=cpu", "algo.gradient_steps=3", "algo.train_freq=4"],
    "dqn-host-prioritized": lambda: [*small("dqn"), "buffer=prioritized", "buffer.device=cpu"],
    "rainbow-stacked-images": lambda: [*small("rainbow"), "env=Catch", "env.frame_stack=2"],
}
VARIANTS = NEURAL_VARIANTS | ON_THE_HOST


def every_variant(*quick):
    return pytest.mark.parametrize(
        "name", [pytest.param(name, marks=() if name in quick else pytest.mark.gpu) for name in VARIANTS]
    )


@every_variant("sac", "ppo-kl-stop", "rainbow-stacked-images")
@pytest.mark.one_in(3)
def test_cuda_graph_matches_eager(name):
    assert_same_updates(VARIANTS[name](), "cuda_graph", "cuda")


@every_variant("ppo", "rainbow", "droq", "sac-host-buffer", "rainbow-gru-masked")
def test_a_gpu_matches_a_cpu(name):
    on_cpu, on_gpu = trainer_of(*VARIANTS[name](), "engine=eager"), trainer_of(*VARIANTS[name](), device="cuda")
    advance_alike([on_cpu, on_gpu], 20)
    assert on_gpu.facts()["updates"] == on_cpu.facts()["updates"] > 0
    assert on_gpu.metrics() == pytest.approx(on_cpu.metrics(), rel=1e-2, abs=1e-4)
    if name in ("sac", "ppo", "dqn", "droq"):
        for key, expected in state_of(on_cpu).items():
            np.testing.assert_allclose(state_of(on_gpu)[key], expected, rtol=1e-2, atol=1e-4, err_msg=key)


@every_variant("rainbow", "dqn-host-prioritized", "ppo-gru-masked")
@pytest.mark.one_in(3)
def test_resume_is_exact(name):
    words = [*VARIANTS[name](), *LOGGED, "device=cuda"]
    result = train(*words, "out=unbroken")
    assert (result.device, result.engine) == ("cuda:0", "cuda_graph")
    rlexp.resume(stop_at([94], *words))
    assert_same_run("unbroken", "stopped")


@pytest.mark.gpu
def test_dropout_and_batch_statistics_resume_exactly_and_evaluation_changes_nothing():
    words = [*small("dqn"), "algo.encoder={_target_:tests.support.encoders.Everything}", *LOGGED, "device=cuda"]
    train(*words, "out=unbroken")
    rlexp.resume(stop_at([94], *words))
    assert_same_run("unbroken", "stopped")
    unscored = train(*words, "eval.every_steps=0")
    assert rows(unscored.folder)[-1]["train/loss"] == rows("unbroken")[-1]["train/loss"]


@pytest.mark.gpu
def test_rainbow_trains_on_pong():
    words = ["algo.learning_starts=20", "algo.batch_size=4", "buffer.capacity=100", "steps=40", "device=cuda"]
    result = train("algo=rainbow", "env=Pong", *words)
    assert result.engine == "cuda_graph" and result.updates == 5


def test_a_run_from_a_gpu_is_exported_and_goes_on_on_a_cpu():
    folder = train(*small("dqn"), "device=cuda", "steps=60").folder
    assert main(["export", str(folder), "out=policy.onnx"]) == 0
    policy, session = rlexp.load_policy(folder), onnxruntime.InferenceSession("policy.onnx")
    observations = np.random.default_rng(0).normal(size=(30, 4)).astype(np.float32)
    actions = session.run(None, {session.get_inputs()[0].name: observations})[0]
    assert actions.tolist() == [policy(observation) for observation in observations]
    result = rlexp.resume(folder, "steps=100", "device=cpu")
    assert (result.steps, result.device, result.engine) == (100, "cpu", "cpu_graph")


class KeepsATensor(Callback):
    def on_training_start(self, run):
        self._updates = run.policy.state["optimizer.step"]

    def on_rollout_start(self, run):
        assert self._updates.item() == run.trainer.agent.updater.calls


def test_a_callback_sees_every_update_in_a_tensor_that_it_kept():
    assert train(*small("dqn"), "device=cuda", "steps=60", "log.every_steps=0", callbacks(part(KeepsATensor))).updates


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("sac", "steps=4000 algo.batch_size=32 algo.learning_rate=0.003"),
        ("dqn", "steps=4000 algo.train_freq=1 algo.learning_rate=0.01 algo.target_update_interval=40"),
        ("ppo", "steps=4000 algo.n_steps=8 algo.batch_size=32 algo.n_epochs=2 algo.learning_rate=0.01"),
    ],
)
def test_it_learns_an_action_for_each_state(algo, words):
    task = [*probe("Match", box=algo == "sac"), "env.n_envs=4", "algo.net_arch=[16]", "algo.gamma=0.9"]
    policy = rlexp.load_policy(train(f"algo={algo}", *task, *words.split(), "device=cuda").folder)
    assert [np.sum(policy(state)) > 0 for state in (0, 1)] == [False, True]


@pytest.mark.gpu
@pytest.mark.skipif("not config.getoption('--real-gpu')", reason="the simulation would take about an hour")
@pytest.mark.parametrize(
    ("algo", "env", "mark"), [("sac", "Pendulum", -185), ("ppo", "CartPole", 475), ("dqn", "CartPole", 475)]
)
def test_a_preset_learns_on_four_seeds_of_five(algo, env, mark):
    results = [rlexp.train(f"algo={algo}", f"env={env}", f"seed={seed}", "eval.every_steps=0") for seed in range(5)]
    assert {(result.device, result.engine) for result in results} == {("cuda:0", "cuda_graph")}
    assert sum(result.test_return_mean >= mark for result in results) >= 4
