"""Stand-ins for the simulators that keep their tensors on the GPU, written from those libraries' source and manuals."""

from contextlib import closing

import numpy as np
import pytest

import rlexp
from rlexp.core.errors import RequestError
from rlexp.envs import EnvRecipe
from rlexp.envs.native import NativeEnvs
from tests.support import batched_envs
from tests.support.batched_envs import assert_true_transitions, batched
from tests.support.running import rows, small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at

ON_THE_GPU = ["device=cuda", "env.max_episode_steps=null", "steps=48"]


@pytest.mark.parametrize(
    ("name", "kwargs", "warning"),
    [
        ("isaac_lab", {}, None),
        ("mani_skill", {}, None),
        ("isaac_lab", {"compute_final_obs": False}, "Set its cfg.compute_final_obs"),
        ("mjlab", {}, "loses final observations"),
    ],
)
def test_transitions_are_true_or_the_start_says_what_is_lost(name, kwargs, warning, caplog):
    actions = np.random.default_rng(0).integers(-4, 5, (30, 3, 1)).astype(np.float32) / 4
    with closing(NativeEnvs(EnvRecipe(f"{batched_envs.__name__}:{name}", 3, kwargs), seed=0)) as envs:
        at_the_start = [record.message for record in caplog.records if record.levelname == "WARNING"]
        envs.reset()
        assert_true_transitions([envs.step(action) for action in actions], actions, lost_finals=warning is not None)
    assert [warning in message for message in at_the_start] == [True] * (warning is not None)
    assert sum(record.levelname == "WARNING" for record in caplog.records) == len(at_the_start)


def test_ppo_trains_and_is_evaluated_on_isaac_labs_conventions():
    result = train(*small("ppo"), batched("isaac_lab"), *ON_THE_GPU, "test.episodes=2")
    last = rows(result.folder)[-1]
    assert (result.device, result.updates) == ("cuda:0", 8)
    assert last["test/mean_ep_length"] == 3 < last["rollout/ep_len_mean"] < 4


def test_sac_on_mani_skills_conventions_logs_the_ended_episodes_success_and_resumes_exactly():
    words = [*small("sac"), *LOGGED, batched("saved_mani_skill"), *ON_THE_GPU, "env.info_keys={success:last}"]
    train(*words, "out=unbroken")
    assert rows("unbroken")[-1]["rollout/success"] == 0.5
    rlexp.resume(stop_at([34], *words))
    assert_same_run("unbroken", "stopped")


@pytest.mark.parametrize("name", ["mani_skill", "mjlab"])
@pytest.mark.parametrize("autoreset", ["null", "disabled"])
def test_a_simulator_that_leaves_resets_to_its_caller_is_refused(name, autoreset):
    with pytest.raises(RequestError, match="has auto_reset off"):
        train(*small("ppo"), batched(name), *ON_THE_GPU, "env.kwargs.auto_reset=false", f"env.autoreset={autoreset}")


def test_episodes_played_together_on_a_gpu_score_as_they_do_alone():
    words = [*small("ppo"), "env=Pendulum", "env.vector=sync", "device=cuda", "steps=24", "test.episodes=3"]
    together, alone = (rows(train(*words, f"eval.n_envs={n}").folder)[-1] for n in ("auto", 1))
    assert together["test/mean_reward"] == alone["test/mean_reward"] and together["test/std_reward"] > 0
