import csv
import shutil

import numpy as np
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.envs import EnvRecipe, Envs
from rlexp.envs.curriculum import Curriculum, CurriculumSettings, Staged
from tests.support.parts import advance, trainer_of
from tests.support.reporting import STAGES, Ladder
from tests.support.running import small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at

LADDER = ["env=Ladder-v0", "env.curriculum.window=4"]


def rewards_until_the_end(env):
    env.reset()
    steps = [env.step(None)]
    while not steps[-1][2]:
        steps.append(env.step(None))
    assert [step[4]["is_success"] for step in steps] == [False] * (len(steps) - 1) + [True]
    return [step[1] for step in steps]


def test_each_stage_pays_once_and_the_current_one_ends_the_episode():
    env = Staged(Ladder(), CurriculumSettings())
    assert rewards_until_the_end(env) == [0, 1, 0, 7, 0, 49]
    env.set_stage("b")
    assert rewards_until_the_end(env) == [0, 1, 0, 7]
    env = Staged(Ladder(), CurriculumSettings(skip=["b"], reward_base=3, normalize_rewards=True))
    assert rewards_until_the_end(env) == [0, 0.25, 0, 0, 0, 0.75]


def test_the_rate_is_an_exponential_average_and_the_last_stage_is_kept():
    curriculum, rates = Curriculum(CurriculumSettings(window=4), STAGES), []
    for _ in range(3):
        assert not curriculum.end_episode("a", True)
        rates.append(curriculum.success_rate)
    assert rates == [0.25, 0.4375, 0.578125]
    assert curriculum.end_episode("a", True) and (curriculum.stage, curriculum.success_rate) == ("b", 0)
    assert not curriculum.end_episode("a", True) and curriculum.success_rate == 0  # begun before the change
    for success in (True, False):
        curriculum.end_episode("b", success)
    assert curriculum.success_rate == 0.1875
    assert sum(curriculum.end_episode(curriculum.stage, True) for _ in range(50)) == 1 and curriculum.stage == "c"


def test_by_default_a_stage_takes_92_episodes_and_without_stages_training_begins_at_the_last():
    curriculum = Curriculum(CurriculumSettings(), STAGES)
    assert [curriculum.end_episode("a", True) for _ in range(92)] == [False] * 91 + [True]
    assert Curriculum(CurriculumSettings(staged=False), STAGES).stage == "c"


def test_a_restart_counts_steps_beyond_the_first_stage_and_waits_for_an_episodes_end():
    settings = CurriculumSettings(window=1, restart_every_n_steps=5)
    envs, seen = Envs(EnvRecipe("Ladder-v0", curriculum=settings), seed=0), []
    envs.reset()
    for _ in range(12):
        flagged = envs.step(np.zeros((1, 1), np.float32)).infos[0].get("restart_exploration", False)
        seen.append((envs.curriculum.stage, envs.metrics()["curriculum/steps_until_reset"], flagged))
    stages, left, flags = zip(*seen, strict=True)
    assert "".join(stages) == "abbbbcccccca" and left == (5, 5, 4, 3, 2, 1, 0, 0, 0, 0, 0, 5)
    assert np.flatnonzero(flags).tolist() == [1, 5, 11] and envs.curriculum.success_rate == 0.3


def test_environments_share_one_state_and_sac_resets_its_temperature_at_a_new_stage():
    trainer = trainer_of(
        *small("sac"), *LADDER, "env.kwargs.pace=10", "algo.learning_starts=2", "algo.ent_coef=auto_0.5"
    )
    advance(trainer, 19)
    state = trainer.agent.updater.state
    assert trainer.envs.curriculum.stage == "a" and state["temperature_optimizer.step"] > 10
    trainer.agent.observe(trainer.envs.step(trainer.agent.act(trainer.envs.obs)))  # ends the third and fourth episodes
    assert trainer.envs.curriculum.stage == "b" and state["temperature"].exp().item() == pytest.approx(0.5)
    assert not any(value.any() for name, value in state.items() if name.startswith("temperature_optimizer"))
    assert state["actor_optimizer.step"] > 10


@pytest.mark.parametrize("vector", ["sync", "async"])
def test_it_resumes_exactly_and_evaluation_plays_the_whole_task(vector):
    words = [*small("a2c"), *LOGGED, *LADDER, "env.curriculum.restart_every_n_steps=70", "eval.every_steps=4"]
    train(*words, "out=unbroken")
    stop_at([18], *words, f"env.vector={vector}")
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")
    with open("stopped/progress.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["eval/mean_reward"] for row in rows} == {"57.0"}
    stages = [(row["curriculum/current_stage"], row["curriculum/current_stage_id"]) for row in rows]
    assert stages[:2] == [("a", "1"), ("b", "2")] and ("a", "1") in stages[stages.index(("c", "3")) :]


def test_a_policy_for_a_built_in_task_needs_no_trust(capsys):
    shutil.copy(train(*small("a2c"), "env=Courier", "steps=0").folder / "final.safetensors", "alone.safetensors")
    assert main(["eval", "alone.safetensors", "episodes=1"]) == 0
    assert "success_rate" in capsys.readouterr().out


def test_the_built_in_task_can_be_done_by_hand_and_not_with_a_grip_that_is_always_shut():
    env = EnvRecipe("rlexp.tasks.courier:Courier-v0", curriculum=True).make()
    for always_shut, expected in ((False, 1 + 7 + 49 + 343), (True, 1 + 7)):
        obs, total, ended = env.reset(seed=0)[0], 0.0, False
        while not ended:
            way, grip = obs[2:4] if obs[5] else obs[:2], always_shut or np.hypot(*obs[:2]) < 0.05
            obs, reward, *flags, _ = env.step(np.append((10 * way).clip(-1, 1), 2 * grip - 1))
            total, ended = total + reward, any(flags)
        assert total == expected


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=Pendulum env.curriculum=true", "needs an environment whose attribute `stages`"),
        ("env.curriculum.skip=[tuch]", "Did you mean touch"),
        ("env.curriculum.skip=[reach,touch,grasp,deliver]", "leaves no stage"),
        ("env.curriculum.treshold=0.5", "Did you mean threshold"),
        ("env.curriculum.threshold=60", "at most 1, not 60"),
        ("backend=sb3", "no counterpart for env.curriculum with a learned algo.ent_coef"),
    ],
)
def test_mistakes(words, message):
    with pytest.raises(RequestError, match=message):
        train("algo=sac", "env=Courier", *words.split())
