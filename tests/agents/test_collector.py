"""Collecting from a `TensorEnv` many steps at a time: the rows that are stored, and whole runs."""

import itertools
from signal import SIGTERM, raise_signal

import numpy as np
import pytest

import rlexp
from rlexp.agents import OffPolicyAgent
from rlexp.core.arrays import to_host
from rlexp.core.errors import Interrupted, RequestError, RunError
from rlexp.core.normalizer import ObservationNormalizer, RewardNormalizer
from rlexp.core.transitions import Episode, Step
from rlexp.envs import EnvRecipe
from rlexp.run.callbacks import Callback
from tests.support import tensor_envs
from tests.support.datasets import random_steps
from tests.support.parts import advance, state_of, trainer_of
from tests.support.running import ALGOS, needs_continuous_actions, only_clones, rows, same_weights, small, train
from tests.support.stopping import LOGGED, assert_same_run, callbacks, cells, part, stop_at, summary
from tests.support.tensor_envs import LIMIT, assert_rows_of_trail, tensor_env

OURS = tensor_envs.__name__
NORMALISED = "env.normalize_obs=true env.normalize_reward=true"
GREEDY = "algo.exploration_initial_eps=0 algo.exploration_final_eps=0 algo.warmup_steps=0"
BY_EPISODES = "algo.train_freq=null algo.episodes_per_rollout=3 algo.gradient_steps=2"
NO_UPDATES = "algo.learning_starts=1e6 buffer.capacity=20000"


def on_trail(algo, words=""):
    trail = tensor_env("Trail", box=needs_continuous_actions(algo))
    return [*small(algo), *trail, f"env.max_episode_steps={LIMIT}", "env.vector=tensor", *words.split()]


def agent_after(steps, algo, words=""):
    trainer = trainer_of(*on_trail(algo, f"engine=eager {words}"))
    advance(trainer, steps)
    assert ("the collection" in trainer.facts()["graphs"]) == ("OneByOne" not in words)
    return trainer.agent


def stored(agent):
    """As (steps, environments, …)."""
    if hasattr(agent, "rollout"):
        return {name: to_host(column)[: agent.rollout.filled] for name, column in agent.rollout.columns.items()}
    size, n = agent.buffer.size, agent.context.n_envs
    return {name: to_host(x)[:size].reshape(-1, n, *x.shape[1:]) for name, x in agent.buffer.columns.items()}


@pytest.mark.parametrize("engine", ["eager", "cpu_graph"])
@pytest.mark.parametrize(
    ("algo", "words", "pushes"),
    [
        ("ppo", "algo.n_steps=50 env.kwargs.box=true", lambda action: action.clip(0, 4)),
        ("dqn", "algo.train_freq=7", lambda action: action),
        ("sac", "algo.train_freq=9", lambda action: 2 + 2 * action),
    ],
    ids=["ppo", "dqn", "sac"],
)
@pytest.mark.one_in(2)
def test_the_stored_rows_are_the_steps_that_were_taken(algo, words, pushes, engine):
    found = stored(agent_after(40, algo, f"{words} engine={engine}"))
    assert len(found["reward"]) == 40 and len(np.unique(found["action"])) >= 3
    assert_rows_of_trail(found, pushes(found["action"][..., 0]))
    assert (found["action"].min() < 0) == (algo != "dqn")  # PPO's is stored unclipped


@pytest.mark.parametrize(("capacity", "train_freq"), [(150, 1), (31, 4), (7, 6)])
def test_an_n_step_return_ends_with_its_episode_or_at_the_newest_row(capacity, train_freq):
    words = f"{NO_UPDATES} buffer.n_step=3 algo.gamma=0.5 buffer.capacity={capacity} algo.train_freq={train_freq}"
    buffer = agent_after(29, "dqn", words).buffer
    batch, episodes = buffer.sample({"index": np.arange(buffer.size)}), buffer.columns["episode_id"][: buffer.size]
    for row, (tag, age, _) in enumerate(batch["obs"].tolist()):
        span = min(3, int(batch["obs"][episodes == episodes[row], 1].max() + 1 - age))
        assert batch["reward"][row] == pytest.approx(sum(0.5**k * (tag + age + k) for k in range(span)), abs=1e-5)
        assert batch["next_obs"][row, :2].tolist() == [tag, age + span]
        assert batch["discount"][row] == 0.5**span * (age + span < 8 * tag)


def test_replay_keeps_raw_rows_and_the_normalisers_are_the_hosts():
    agent = agent_after(30, "dqn", f"{NORMALISED} {NO_UPDATES} algo.train_freq=4 algo.gamma=0.9")
    found = stored(agent)
    assert_rows_of_trail(found, found["action"][..., 0])
    obs, rewards = ObservationNormalizer(agent.context.spaces.observation), RewardNormalizer(2, 0.9)
    for t in range(30):
        ended = np.flatnonzero(found["terminated"][t] + found["truncated"][t])
        columns = {name: values[t] for name, values in found.items() if name != "action"}
        obs.see(columns["obs"])
        rewards.see(Step(**columns, infos=[], finished=[Episode(i, 0.0, 0, None) for i in ended]))
    np.testing.assert_allclose(agent.obs_normalizer(found["obs"]), obs(found["obs"]), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(agent.reward_normalizer.returns, rewards.returns, rtol=1e-6)
    for ours, hosts in ((agent.obs_normalizer, obs), (agent.reward_normalizer, rewards)):
        for name, value in hosts.moments.state_dict().items():
            np.testing.assert_allclose(ours.moments.state_dict()[name], value, rtol=1e-6)


def test_the_normaliser_leaves_discrete_columns_alone():
    words = [*small("ppo"), *tensor_env("Shapes", sees="dict", does="multi_discrete"), "env.normalize_obs=true"]
    trainer = trainer_of(*words, "env.vector=tensor", "engine=eager")
    advance(trainer, 4)
    obs = stored(trainer.agent)["obs"][:, 0]
    assert obs[:, 0].tolist() == [0, 1, 2, 3] and obs[-1, -1] == pytest.approx(1.5 / 1.25**0.5, rel=1e-2)


def test_a_rollout_is_normalised_as_the_host_would_at_each_step():
    words = f"{NORMALISED} env.kwargs.deaf=true"
    ours, hosts = (
        stored(agent_after(23, "ppo", words + more)) for more in ("", f" algo.agent={OURS}.OneByOneOnPolicy")
    )
    assert len(ours["obs"]) == 11 and ours["obs"].min() < -1
    for name in ours.keys() - {"action"}:
        np.testing.assert_allclose(ours[name], hosts[name], rtol=1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("algo", "words"),
    [
        ("dqn", f"{GREEDY} {NORMALISED} buffer=prioritized buffer.n_step=3 buffer.capacity=37"),
        ("dqn", f"{GREEDY} {BY_EPISODES} algo.target_update_interval=7"),
        ("dqn", f"{GREEDY} algo.train_freq=9 algo.gradient_steps=-1 algo.target_update_interval=7 env.n_envs=3"),
        ("sarsa", f"{GREEDY} buffer.n_step=2"),
        ("td3", "algo.noise.type=none algo.warmup_steps=0 algo.train_freq=3 algo.learning_rate=lin_1e-3"),
    ],
)
@pytest.mark.one_in(2)
def test_without_exploration_it_learns_what_it_would_a_step_at_a_time(algo, words):
    ours, hosts = (agent_after(33, algo, words + more) for more in ("", f" algo.agent={OURS}.OneByOneOffPolicy"))
    assert ours.updater.calls == hosts.updater.calls > 3
    for name, expected in stored_in_order(hosts).items():
        np.testing.assert_allclose(stored_in_order(ours)[name], expected, rtol=1e-4, atol=1e-5, err_msg=name)
    for name, expected in hosts.updater.state.items():
        np.testing.assert_allclose(ours.updater.state[name].detach(), expected.detach(), 1e-4, 1e-6, err_msg=name)


def stored_in_order(agent):
    return {name: column[: agent.buffer.size] for name, column in agent.buffer.columns.items()}


def greedy(agent, found):
    """What the policy would have done, as stored."""
    obs = found["obs"].reshape(-1, 3)
    actions = agent.policy.act(obs).reshape(found["action"].shape)
    return actions / 2 - 1 if agent.context.spaces.action.continuous else actions


def test_the_warm_up_is_uniform_and_then_epsilon_follows_its_schedule():
    schedule = "algo.exploration_initial_eps=0.9 algo.exploration_final_eps=0 algo.exploration_fraction=0.5"
    words = f"{NO_UPDATES} {schedule} env.n_envs=1000 steps=20000 algo.warmup_steps=3000 algo.train_freq=7"
    found = stored(agent := agent_after(14, "dqn", words))
    differs = (found["action"] != greedy(agent, found)).mean((1, 2))
    epsilon = np.array([1, 1, 1, *np.maximum(0, 0.9 - 0.09 * np.arange(3, 14))])
    np.testing.assert_allclose(differs, 2 / 3 * epsilon, atol=0.045)
    assert differs[9] > 0 == differs[10:].max()
    np.testing.assert_allclose(np.bincount(found["action"][:3].ravel()), 1000, rtol=0.1)


@pytest.mark.parametrize(("kind", "memory", "spread"), [("gaussian", 0, 0.1), ("ornstein_uhlenbeck", 0.75, 0.05)])
def test_action_noise_has_its_spread_and_memory_and_starts_afresh_with_an_episode(kind, memory, spread):
    noise = f"algo.noise.type={kind} algo.noise.std=0.1 algo.noise.theta=1 algo.noise.dt=0.25 env.kwargs.deaf=true"
    found = stored(agent := agent_after(12, "td3", f"{NO_UPDATES} {noise} env.n_envs=500 algo.warmup_steps=1000"))
    np.testing.assert_allclose(np.histogram(found["action"][:2], 4, (-1, 1))[0], 250, rtol=0.2)
    offsets, goes_on = (found["action"] - greedy(agent, found))[2:, :, 0], found["obs"][3:, :, 1] > 0
    fresh = offsets[1:] - memory * offsets[:-1] * goes_on
    assert [offsets[0].std(), fresh[goes_on].std(), fresh[~goes_on].std()] == pytest.approx([spread] * 3, rel=0.08)
    assert abs(np.corrcoef(fresh.ravel(), offsets[:-1].ravel())[0, 1]) < 0.05


@pytest.mark.parametrize(
    ("algo", "words", "draws"),
    [
        ("ppo", "algo.n_steps=12 algo.sde_sample_freq=4", "00001111222"),
        ("sac", "algo.train_freq=5 algo.sde_sample_freq=3 algo.use_sde_at_warmup=true", "00011222334"),
        ("sac", "algo.train_freq=5 algo.warmup_steps=4", "01222333334"),
    ],
)
def test_gsde_holds_its_noise_until_it_is_due(algo, words, draws):
    """Every observation is the same, so an action changes only with the noise."""
    still = tensor_env("Shapes", sees="discrete", does="matrix")
    settings = f"env.max_episode_steps=1 algo.use_sde=true env.vector=tensor engine=eager {words}"
    trainer = trainer_of(*small(algo), *still, *settings.split(), *NO_UPDATES.split() * (algo == "sac"))
    advance(trainer, 11)
    actions = stored(trainer.agent)["action"]
    assert "".join(map(str, [0, *np.diff(actions, axis=0).any((1, 2)).cumsum()])) == draws
    assert (actions[:, 0] != actions[:, 1]).all()


@pytest.mark.parametrize("does", ["from_minus_one", "multi_discrete", "dict"])
def test_a_policys_samples_follow_its_probabilities(does):
    words = [*small("a2c"), *tensor_env("Shapes", does=does), "env.n_envs=500", "env.vector=tensor", "engine=eager"]
    trainer = trainer_of(*words)
    advance(trainer, 4)
    actions = stored(trainer.agent)["action"]
    for column, count in zip(actions.reshape(2000, -1).T, trainer.envs.spaces.action.choices, strict=True):
        np.testing.assert_allclose(np.bincount(column), [2000 / count] * count, rtol=0.15)  # it starts near uniform
    assert abs(np.corrcoef(actions[0, :, 0], actions[1, :, 0])[0, 1]) < 0.15


ONE_AT_A_TIME = {"hac": "HierarchicalAgent", "q_table": "TabularAgent", "avg_reward_dqn": "DQN.track"}


@pytest.mark.parametrize("algo", [algo for algo in ALGOS if not only_clones(algo)])
@pytest.mark.one_in(3)
def test_every_algorithm_trains_on_it(algo, capsys):
    words = on_trail(algo, "steps=26 engine=eager log.verbose=1")
    words += [*tensor_env("Shapes"), "~env.kwargs.box", "steps=40"] if algo == "q_table" else []
    if any(word.startswith("dataset=") for word in words):
        np.savez("steps.npz", **random_steps(EnvRecipe(f"{OURS}:Trail-v0", kwargs={"box": True}), 20))
        words += ["dataset=steps.npz"]
    result, printed = train(*words), "".join(capsys.readouterr())
    assert result.updates > 0 and rows(result.folder)[-1]["rollout/ep_len_mean"] <= LIMIT
    assert ("the collection" in result.graphs) == (algo not in ONE_AT_A_TIME)
    assert algo not in ONE_AT_A_TIME or f"Python wakes for every step, since {ONE_AT_A_TIME[algo]} needs" in printed


@pytest.mark.parametrize(
    ("algo", "words", "needed_by"),
    [
        ("ppo", "algo._target_=tests.support.stateful.ShapedPPO", "ShapedPPO.annotate"),
        ("dqn", f"algo.agent={OURS}.OneByOneOffPolicy", "OneByOneOffPolicy"),
        ("sac", f"env={OURS}:Restarting-v0", "the info's restart_exploration"),
    ],
)
def test_a_users_part_that_needs_each_step_gets_it(algo, words, needed_by, capsys):
    assert train(*on_trail(algo, f"steps=24 engine=eager log.verbose=1 {words}")).updates > 0
    assert f"Python wakes for every step, since {needed_by} needs each" in "".join(capsys.readouterr())


@pytest.mark.parametrize(("algo", "learner"), [("ppo", "RewritingPPO"), ("td3", "RewritingTD3")])
def test_a_users_learner_rewrites_each_piece_of_an_episode(algo, learner):
    agent = agent_after(12, algo, f"algo._target_={OURS}.{learner} {'algo.train_freq=12' * (algo == 'td3')}")
    columns = agent.rollout.columns if algo == "ppo" else stored(agent)
    episodes, rewards = columns["episode_id"].ravel(), columns["reward"].ravel()
    assert rewards.tolist() == np.bincount(episodes)[episodes].tolist() and len(rewards) == 24


def test_hindsight_replay_gets_whole_episodes():
    words = [*small("sac"), *tensor_env("Goals"), "buffer=her", "env.max_episode_steps=4", "algo.train_freq=3"]
    trainer = trainer_of(*words, "env.vector=tensor", "engine=eager")
    advance(trainer, 15)
    buffer = trainer.agent.buffer
    batch = buffer.sample(buffer.draw(200))
    achieved, desired = batch["next_obs"][:, 0], batch["next_obs"][:, 1]
    assert (batch["reward"] == (achieved == desired) - 1.0).all() and 0.2 < (batch["reward"] == 0).mean() < 0.8


class Watcher(Callback):
    """It keeps what its hooks were told."""

    def on_training_start(self, run):
        Watcher.steps, Watcher.rollouts = [], []

    def on_rollout_end(self, run, rollout):
        Watcher.rollouts.append((*rollout, run.progress.steps, run.progress.episodes))


class StepWatcher(Watcher):
    def on_step(self, run, step):
        Watcher.steps.append(step)
        assert run.progress.steps == 2 * len(Watcher.steps)


AWAKE = {
    "ppo": f"env.kwargs.box=true algo.use_sde=true algo.sde_sample_freq=5 {NORMALISED}",
    "dqn": f"{BY_EPISODES} buffer=prioritized buffer.n_step=3 buffer.capacity=61 algo.noisy=true {NORMALISED}",
    "td3": "algo.noise.type=ornstein_uhlenbeck algo.train_freq=3 algo.learning_rate=lin_1e-3",
}


@pytest.mark.parametrize("algo", AWAKE)
@pytest.mark.one_in(3)
def test_nothing_depends_on_when_python_wakes_or_the_run_is_stopped(algo):
    words, heard = on_trail(algo, f"{AWAKE[algo]} steps=100 env.info_keys=[age]"), []
    train(*words, "log.every_steps=0", "out=asleep")
    train(*words, *LOGGED, "checkpoint.every_steps=14", "log.monitor_every=3", "out=busy")
    assert same_weights("asleep", "busy")
    assert all(summary("asleep")[key] == summary("busy")[key] > 0 for key in ("episodes", "updates"))
    for watcher in (Watcher, StepWatcher):
        train(*words, *LOGGED, "log.monitor_every=3", callbacks(part(watcher)), f"out={watcher.__name__}")
        assert_same_run("busy", watcher.__name__)
        heard.append(Watcher.rollouts)
    assert heard[0] == heard[1] != []

    stop_at([10, 94], *words, *LOGGED, "log.monitor_every=3", "checkpoint.replay_env=false")
    with pytest.raises(Interrupted):
        rlexp.resume("stopped")
    rlexp.resume("stopped", "callbacks=[]")
    assert_same_run("busy", "stopped")


def test_a_callback_sees_raw_steps_with_their_infos():
    train(*on_trail("ppo", f"{NORMALISED} env.kwargs.deaf=true steps=60 engine=eager"), callbacks(part(StepWatcher)))
    names = ("obs", "reward", "next_obs", "terminated", "truncated", "episode_id")
    assert_rows_of_trail({name: np.stack([getattr(step, name) for step in Watcher.steps]) for name in names}, 0)
    for step in Watcher.steps:
        assert [info["age"] for info in step.infos] == step.next_obs[:, 1].tolist()
        assert [info["episode"]["l"] for info in step.infos if "episode" in info] == [e.length for e in step.finished]


@pytest.mark.parametrize("limit", ["max_episodes=13", "log.every_episodes=4 eval.every_episodes=9 eval.episodes=1"])
def test_what_goes_by_episodes_falls_on_the_same_step_as_one_by_one(limit):
    words = on_trail("dqn", f"{GREEDY} algo.train_freq=5 steps=70 log.every_steps=0 engine=eager {limit}")
    train(*words, "out=ours"), train(*words, f"algo.agent={OURS}.OneByOneOffPolicy", "out=hosts")
    assert cells("ours") == cells("hosts")


def test_a_run_that_is_extended_is_one_that_never_ended():
    words = on_trail("ppg", "engine=eager horizon=74 log.every_steps=0")
    train(*words, "steps=74", "out=unbroken"), train(*words, "steps=34", "out=extended")
    rlexp.resume("extended", "steps=74")
    assert same_weights("unbroken", "extended")


def test_a_signal_stops_it_at_a_step_from_which_it_goes_on_exactly(monkeypatch):
    """With no callback, and in the middle of steps that Python meant to sleep through."""
    words = on_trail("dqn", f"{NORMALISED} engine=eager steps=60 log.every_steps=0 algo.exploration_final_eps=0.7")
    train(*words, "out=unbroken")
    learn, calls = OffPolicyAgent.learn, itertools.count()
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(
            OffPolicyAgent, "learn", lambda agent: learn(agent) or (next(calls) == 3 and raise_signal(SIGTERM))
        )
        patch.setattr("rlexp.run.stepping.perf_counter", itertools.count().__next__)
        train(*words, "out=stopped")
    assert 32 <= summary("stopped")["steps"] < 60
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")


def test_init_from_carries_the_normalisers_statistics_on():
    words = on_trail("a2c", "env.normalize_obs=true engine=eager steps=24")
    train(*words, "out=first"), train(*words, "init_from=first", "out=second")
    assert rlexp.load_policy("second").normalizer.moments.count == pytest.approx(48, abs=0.01)


@pytest.mark.parametrize("algo", ["a2c", "dqn"])
def test_images_and_dictionaries_are_stored_as_under_sync(algo):
    words = [*small(algo), *tensor_env("Shapes", sees="image_and_more"), "env.max_episode_steps=3", "engine=eager"]
    ours, hosts = (trainer_of(*words, f"env.vector={vector}") for vector in ("tensor", "sync"))
    advance(ours, 16), advance(hosts, 16)
    assert "the collection" in ours.facts()["graphs"] and ours.facts()["updates"] == hosts.facts()["updates"] > 0
    for name in ("obs", "next_obs", "terminated", "truncated", "episode_id"):
        np.testing.assert_array_equal(stored(ours.agent)[name], stored(hosts.agent)[name], name)


def test_a_changed_class_is_named_on_a_resume(monkeypatch):
    train(*on_trail("a2c", "engine=eager steps=4 out=run"))
    first = tensor_envs.Trail.initial_state
    monkeypatch.setattr(
        tensor_envs.Trail, "initial_state", lambda self, n: first(self, n) | {"new": first(self, n)["sum"]}
    )
    with pytest.raises(RunError, match=r"The checkpoint's state.new does not fit .* Trail has now"):
        rlexp.resume("run", "steps=8")


@pytest.mark.parametrize("algo", ["ppo", "sac"])
@pytest.mark.one_in(2)
def test_eager_agrees_with_machine_code(algo):
    eager, graph = (trainer_of(*on_trail(algo, f"{NORMALISED} engine={engine}")) for engine in ("eager", "cpu_graph"))
    assert advance(eager, 17) == advance(graph, 17) and graph.facts()["updates"] > 0
    assert graph.facts()["graphs"]["the collection"]["way"] == "machine code"
    for name, expected in stored(eager.agent).items():
        np.testing.assert_allclose(stored(graph.agent)[name], expected, atol=1e-3, err_msg=name)
    for name, expected in state_of(eager).items():
        np.testing.assert_allclose(state_of(graph)[name], expected, rtol=1e-2, atol=1e-4, err_msg=name)


@pytest.mark.parametrize(
    ("words", "slow", "fast"),
    [
        (f"env={OURS}:Branching-v0", "the environment", "the policy"),
        (f"algo.encoder={{_target_:{OURS}.BranchingEncoder}}", "the policy", "the environment"),
    ],
    ids=["environment", "policy"],
)
def test_what_cannot_be_captured_runs_eagerly_and_spares_the_rest(words, slow, fast, caplog):
    trainer = trainer_of(*on_trail("dqn", words))
    advance(trainer, 25)
    found, graphs = stored(trainer.agent), trainer.facts()["graphs"]
    assert_rows_of_trail(found, found["action"][..., 0])
    assert (graphs[slow]["way"], graphs[fast]["way"]) == ("eager", "machine code")
    assert f"cannot capture {slow}" in caplog.text and "tensor_envs.py:" in graphs[slow]["reason"]
    with pytest.raises(RequestError, match=f"engine=cpu_graph cannot capture {slow}"):
        trainer_of(*on_trail("dqn", f"{words} engine=cpu_graph"))


def test_a_task_that_is_changed_while_it_runs_is_obeyed(caplog):
    trainer = trainer_of(*on_trail("dqn", NO_UPDATES))
    advance(trainer, 10)
    trainer.envs.env.heard = 2.0
    advance(trainer, 15)
    found = stored(trainer.agent)
    assert_rows_of_trail(found, found["action"][..., 0] * np.repeat([1, 2], [10, 15])[:, None])
    assert "heard" in caplog.text
