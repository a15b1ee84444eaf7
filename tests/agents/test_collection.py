"""When agents act at random, what they store, and how often they learn."""

import numpy as np
import pytest

from rlexp.agents.exploration import ActionNoise, EpsilonGreedy, NoiseSettings
from rlexp.core.errors import RequestError, RunError
from rlexp.core.transitions import Column
from rlexp.learners.ppo import PPO
from rlexp.learners.sac import SAC
from tests.support import probes
from tests.support.parts import advance, state_of, trainer_of
from tests.support.probes import probe
from tests.support.running import rows, same_weights, small, train


@pytest.mark.parametrize("n_envs", [1, 3])
@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_every_step_is_a_real_transition(algo, n_envs):
    probes.TwoSteps.steps = 0
    result = train(*small(algo), *probe("TwoSteps"), "steps=600", f"env.n_envs={n_envs}")
    last = rows(result.folder)[-1]
    assert probes.TwoSteps.steps == result.steps == 600
    assert (last["rollout/ep_len_mean"], last["rollout/ep_rew_mean"], last["time/episodes"]) == (2, 2, 300)


@pytest.mark.parametrize("n_envs", [1, 3])
def test_no_stored_row_spans_a_reset(n_envs):
    trainer = trainer_of(*small("dqn"), *probe("TwoSteps"), f"env.n_envs={n_envs}")
    advance(trainer, 40)
    stored = trainer.agent.buffer.state_dict()["columns"]
    assert (stored["next_obs"] == stored["obs"] + 1).all()
    assert set(np.bincount(stored["episode_id"])) == {2}
    trainer = trainer_of(*small("dqn"), f"env.n_envs={n_envs}")
    advance(trainer, 50)
    assert (trainer.agent.buffer.state_dict()["columns"]["reward"] == 1).all()


@pytest.mark.parametrize(
    ("overrides", "updates", "ratio"),
    [
        ("", 40, 0.5),
        ("algo.train_freq=5 algo.gradient_steps=3", 24, 0.3),
        ("algo.train_freq=5 algo.gradient_steps=-1", 80, 1),
        ("algo.gradient_steps=0", 0, 0),
        ("algo.train_freq=null algo.episodes_per_rollout=2", 2, None),
        ("algo.train_freq=null algo.episodes_per_rollout=2 algo.gradient_steps=-1", 100, 1),
        ("algo.train_freq=30 algo.episodes_per_rollout=1", 1, None),
        ("algo.learning_starts=90 algo.warmup_steps=0", 5, 0.5),
    ],
)
def test_updates_in_fifty_steps_of_two_environments(overrides, updates, ratio, caplog):
    trainer = trainer_of(*small("ddpg"), *overrides.split())
    advance(trainer, 50)
    assert (trainer.facts()["updates"], trainer.facts()["updates_per_step"]) == (updates, ratio)
    assert ("until both are met" in caplog.text) == ("train_freq=30" in overrides)


def test_bursts():
    trainer = trainer_of("algo=ddpg", "env=Pendulum", "experiment=burst", "algo.net_arch=[4]", "algo.batch_size=4")
    counts = [advance(trainer, steps) and trainer.facts()["updates"] for steps in (1049, 1, 49, 1)]
    assert counts == [0, 50, 50, 100]


def test_a_rollout_needs_a_length():
    with pytest.raises(RequestError, match=r"algo\.train_freq or algo\.episodes_per_rollout"):
        trainer_of(*small("sac"), "algo.train_freq=null")


def stored_actions(trainer):
    return trainer.agent.buffer.state_dict()["columns"]["action"]


def test_the_warm_up_is_apart_from_the_first_update():
    overrides = ["algo.warmup_steps=60", "algo.noise.type=none", "algo.learning_rate=0"]
    trainer = trainer_of(*small("td3"), *probe("TimeLimit", box=True), *overrides)
    advance(trainer, 50)
    actions = stored_actions(trainer)
    assert (len(np.unique(actions[:60])), len(np.unique(actions[60:])), trainer.facts()["updates"]) == (60, 1, 40)


def test_actions_are_stored_in_the_unit_range_and_sent_in_the_environments():
    trainer = trainer_of(*small("sac"))
    sent = trainer.agent.act(trainer.envs.obs)
    trainer.agent.observe(trainer.envs.step(sent))
    np.testing.assert_allclose(2 * stored_actions(trainer), sent)


@pytest.mark.parametrize(("squashed", "factor"), [(False, 1), (True, 2)])
def test_a_rollout_keeps_the_action_from_before_clipping(squashed, factor):
    trainer = trainer_of(*small("ppo"), "env=Pendulum", "algo.log_std_init=4", f"algo.squashed_actions={squashed}")
    sent = trainer.agent.act(trainer.envs.obs)
    trainer.agent.observe(trainer.envs.step(sent))
    kept = trainer.agent.rollout.state_dict()["columns"]["action"][0]
    assert np.abs(kept).max() > 2 and (factor * kept == sent).all()


def test_each_environment_tosses_its_own_coin():
    overrides = ["algo.exploration_initial_eps=0.5", "algo.exploration_final_eps=0.5", "algo.learning_rate=0"]
    trainer = trainer_of(*small("dqn"), *probe("TimeLimit"), *overrides, "env.n_envs=400", "algo.warmup_steps=0")
    greedy = trainer.policy(0)
    assert (trainer.agent.act(trainer.envs.obs) == greedy).mean() == pytest.approx(0.75, abs=0.08)


def test_epsilon_schedules():
    linear, exponential = (EpsilonGreedy(1.0, 0.05, 0.1, kind).schedule() for kind in ("linear", "exponential"))
    assert [linear(1), linear(0.95), linear(0.5)] == pytest.approx([1, 0.525, 0.05])
    assert exponential(0.9) == pytest.approx(0.05 + 0.95 / np.e)


def test_gaussian_noise_is_clipped_and_has_no_memory():
    noise, rng = ActionNoise(NoiseSettings("gaussian", 0.1), 5000, 1), np.random.default_rng(0)
    first, second = (noise.perturb(np.zeros((5000, 1), "f"), rng)[:, 0] for _ in range(2))
    assert (first.std(), np.corrcoef(first, second)[0, 1]) == pytest.approx((0.1, 0), abs=0.03, rel=0.05)
    assert noise.perturb(np.ones((5000, 1), "f"), rng).max() == 1


def test_ornstein_uhlenbeck_noise_follows_its_equation():
    noise, rng = ActionNoise(NoiseSettings("ornstein_uhlenbeck", 0.2, 0.15, 0.01), 1, 1), np.random.default_rng(0)
    x = 0.0
    for shock in np.random.default_rng(0).standard_normal(20, np.float32):
        x += 0.15 * (0 - x) * 0.01 + 0.2 * 0.1 * shock
        assert noise.perturb(np.zeros((1, 1), "f"), rng).item() == pytest.approx(x, abs=1e-6)


def test_noise_is_reset_only_where_an_episode_ended():
    overrides = ["algo.noise.type=ornstein_uhlenbeck", "algo.warmup_steps=0", "env.n_envs=8", "algo.noise.std=9"]
    trainer = trainer_of(*small("td3"), *probe("TimeLimit", box=True, length=9), *overrides)
    (step,) = advance(trainer, 1)
    assert 0 < step.terminated.sum() < 8
    assert ((trainer.agent.state_dict()["noise"]["offset"][:, 0] == 0) == step.terminated).all()


@pytest.mark.parametrize(("frequency", "changes"), [(-1, [6]), (4, [4, 6, 10])])
@pytest.mark.parametrize("algo", ["sac", "ppo", "a2c"])
def test_gsde_holds_its_noise_for_each_environment(algo, frequency, changes):
    rollout = ["algo.train_freq=6", "algo.use_sde_at_warmup=true"] if algo == "sac" else ["algo.n_steps=6"]
    overrides = ["algo.use_sde=true", f"algo.sde_sample_freq={frequency}", "algo.learning_rate=0", *rollout]
    trainer, actions = trainer_of(*small(algo), *probe("TimeLimit", box=True), *overrides), []
    for _ in range(12):
        advance(trainer, 1)
        actions.append(trainer.agent._action[:, 0])
    assert [t for t in range(1, 12) if (actions[t] != actions[t - 1]).all()] == changes
    assert actions[0][0] != actions[0][1]


def test_target_copies_come_once_for_each_interval_however_the_steps_fall():
    trainer = trainer_of(
        *small("dqn"), "env.n_envs=3", "algo.train_freq=7", "algo.target_update_interval=100", "steps=1000"
    )
    copied_at = []
    while trainer.agent.progress.steps < 1000:
        before = state_of(trainer)["q_target"]
        advance(trainer, 1)
        copied_at += [trainer.agent.progress.steps] * bool((state_of(trainer)["q_target"] != before).any())
    assert copied_at == [102, 201, 300, 402, 501, 600, 702, 801, 900, 1002]


@pytest.mark.parametrize(("n_steps", "batch_size"), [(65, 64), (1, 64)])
def test_a_minibatch_of_one_is_harmless(n_steps, batch_size):
    result = train(*small("ppo"), "env.n_envs=1", f"algo.n_steps={n_steps}", f"algo.batch_size={batch_size}")
    assert result.updates and all(np.isfinite(list(row.values())).all() for row in rows(result.folder))


def test_a_kl_stop_discards_its_step_and_all_that_follow():
    trainer = trainer_of(*small("ppo"), "algo.target_kl=1e-9", "algo.n_epochs=5")
    advance(trainer, 12)
    updater, before = trainer.agent.updater, state_of(trainer)
    assert (updater.calls, trainer.facts()["updates"], before["optimizer.step"]) == (2, 1, 1)
    updater.run("update", trainer.agent._table, {"index": np.arange(16)})  # as a GPU goes on to the end of the pass
    assert all((after == before[name]).all() for name, after in state_of(trainer).items())
    advance(trainer, 12)
    assert trainer.facts()["updates"] == 2


def test_losses_are_means_since_the_last_row():
    first, second = trainer_of(*small("dqn"), "algo.train_freq=1"), trainer_of(*small("dqn"), "algo.train_freq=1")
    advance(first, 10), advance(second, 13)
    assert "train/loss" not in first.metrics()
    each = [advance(first, 1) and first.metrics()["train/loss"] for _ in range(3)]
    assert second.metrics()["train/loss"] == pytest.approx(np.mean(each))


def test_replay_is_stored_raw_and_normalised_when_drawn():
    trainer = trainer_of(*small("sac"), "env.normalize_obs=true", "env.normalize_reward=true", "engine=eager")
    seen, update = [], trainer.learner.update
    trainer.learner.update = lambda state, batch, *rest: seen.append(batch) or update(state, batch, *rest)
    obs = np.concatenate([step.obs for step in advance(trainer, 30)])
    stored = trainer.agent.buffer.state_dict()["columns"]
    assert (stored["obs"] == obs).all()
    standardised = (obs - obs.mean(0)) / obs.std(0)
    for row, reward in zip(seen[-1].obs.numpy(), seen[-1].reward.numpy(), strict=True):
        index = np.abs(standardised - row).sum(1).argmin()
        assert row == pytest.approx(standardised[index], abs=2e-3)
        assert reward == pytest.approx(stored["reward"][index] * trainer.agent.reward_normalizer.scale)


class Counting:
    """Adds a column as each step is taken, and another when an episode's piece is complete."""

    def __init__(self, *arguments, **keys):
        super().__init__(*arguments, **keys)
        self.columns = {"doubled": Column(), "piece_length": Column()}

    def annotate(self, step, action):
        return {"doubled": 2 * step.reward, "piece_length": np.zeros(len(action))}

    def finish_piece(self, piece):
        assert len(set(piece["episode_id"])) == 1 and (np.diff(piece["obs"][:, 0]) == 1).all()
        piece["piece_length"][:] = piece.size
        return piece

    def update(self, state, batch, inputs, phase):
        update = super().update(state, batch, inputs, phase)
        return update._replace(metrics={name: column.mean() for name, column in batch.extras.items()})


class CountingSAC(Counting, SAC): ...


class CountingPPO(Counting, PPO): ...


class Shortening(PPO):
    def finish_piece(self, piece):
        return piece.select(slice(1))


def using(kind, monkeypatch):
    monkeypatch.setattr(probes, "Mine", kind, raising=False)
    return "algo._target_=tests.support.probes.Mine"


@pytest.mark.parametrize(
    ("algo", "kind", "rollout"), [("sac", CountingSAC, "train_freq"), ("ppo", CountingPPO, "n_steps")]
)
def test_extra_columns_and_the_hook_on_each_piece(algo, kind, rollout, monkeypatch):
    trainer = trainer_of(*small(algo), *probe("TwoSteps", box=True), using(kind, monkeypatch), f"algo.{rollout}=3")
    advance(trainer, 12)
    columns = trainer.agent.buffer.columns if algo == "sac" else trainer.agent._table.columns
    assert sorted(columns["piece_length"][:6]) == [1, 1, 2, 2, 2, 2]
    assert trainer.metrics()["train/doubled"] == 2


def test_a_rollout_may_not_lose_rows(monkeypatch):
    with pytest.raises(RunError, match="not their number"):
        advance(trainer_of(*small("ppo"), using(Shortening, monkeypatch)), 12)


def test_a_seed_fixes_the_weights_whatever_else_goes_on():
    first, other_seed = train(*small("sac")).folder, train(*small("sac"), "seed=1").folder
    np.random.seed(5)
    assert same_weights(first, train(*small("sac"), "eval.every_steps=30", "eval.episodes=1", "threads=2").folder)
    assert not same_weights(first, other_seed)


def test_no_environment_seed_is_shared_between_runs_or_with_evaluation():
    seeds = []
    for seed in (0, 1):
        probes.TwoSteps.seeds = []
        train(
            *small("dqn"),
            *probe("TwoSteps"),
            "env.n_envs=4",
            f"seed={seed}",
            "eval.every_steps=200",
            "test.episodes=10",
        )
        seeds += probes.TwoSteps.seeds
    assert len(set(seeds)) == len(seeds) == 2 * (104 + 10 + 10)
