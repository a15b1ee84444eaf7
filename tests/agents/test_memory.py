"""What a memory holds when it acts, when it is assessed and when it learns, and that it learns to recall."""

import re
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces

import rlexp
from rlexp.agents.sequences import from_replay
from rlexp.cli.main import main
from rlexp.core.errors import RequestError
from rlexp.envs import TensorEnv
from rlexp.learners import Learner, Network, Optimization, Optimizer, Update
from rlexp.nets import Architecture, Memory, PolicyNetwork, masked, memory
from rlexp.nets.encoder import Encoder
from rlexp.nets.history import Recall, Sequences
from tests.support import batched_envs, masked_envs
from tests.support.pages import commands, page
from tests.support.parts import advance, trainer_of
from tests.support.probes import probe
from tests.support.running import ALGOS, algo_config, pretrained, rows, same_weights, small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at
from tests.support.tensor_envs import tensor_env

SHORT = ["algo.memory_size=8", "algo.sequence_length=4"]


class Cue(TensorEnv):
    """The first observation shows a sign. Seven steps later, the action pays 1 if it has that sign, and else −1."""

    observation_space = spaces.Box(-1, 1, (2,))

    def __init__(self, box=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self._box = box

    def initial_state(self, n):
        return {"sign": torch.randint(2, (n,)) * 2.0 - 1, "age": torch.zeros(n)}

    def transition(self, state, action):
        answer, asked = action[:, 0] if self._box else 2.0 * action - 1, state["age"] == 7
        return state | {"age": state["age"] + 1}, answer * state["sign"] * asked, asked

    def observe(self, state):
        return torch.stack([state["sign"] * (state["age"] == 0), (state["age"] == 7).float()], 1)


gymnasium.register("Cue-v0", Cue)
REPLAY = "algo.batch_size=64 algo.learning_starts=400 algo.burn_in=0 algo.learning_rate=3e-3 algo.train_freq=1"
RECALLING = {
    "ppo": "algo.memory=lstm steps=24000 algo.n_steps=16 algo.batch_size=64 algo.learning_rate=3e-3 algo.n_epochs=4",
    "a2c": "algo.memory=gru steps=100000 algo.n_steps=8 algo.learning_rate=3e-3 algo.optimizer=adam algo.ent_coef=0.05",
    "dqn": f"algo.memory=gru steps=12000 {REPLAY} algo.target_update_interval=200",
    "sac": f"algo.memory=gru steps=12000 {REPLAY} env.kwargs.box=true algo.ent_coef=0.05",
    "td3": f"algo.memory=lstm steps=20000 {REPLAY} env.kwargs.box=true algo.noise.std=1 algo.warmup_steps=12000",
}


@pytest.mark.parametrize("algo", RECALLING)
@pytest.mark.one_in(3)
def test_a_cue_is_recalled_seven_steps_later(algo):
    words = [f"algo={algo}", f"env={__name__}:Cue-v0", "env.n_envs=8", "algo.net_arch=[16]", "algo.memory_size=16"]
    result = train(*words, *RECALLING[algo].split(), "test.episodes=40")
    assert result.engine == "cpu_graph" and result.test_return_mean > 0.8  # without a memory it is 0


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_outputs_and_gradients_are_those_of_pytorchs_own_layer(kind):
    torch.manual_seed(0)
    ours, theirs = Memory(Architecture(memory=kind, memory_size=5), 3, "pi"), getattr(torch.nn, kind.upper())(3, 5)
    theirs.load_state_dict({f"{name}_l0": weight for name, weight in ours.cell.state_dict().items()})
    steps, weights = torch.randn(2, 6, 3), torch.randn(12, 5)
    found = ours(lambda x: x, Sequences(steps, {}, torch.zeros(2, 6)))
    expected = theirs(steps.transpose(0, 1))[0].transpose(0, 1).flatten(0, 1)
    torch.testing.assert_close(found, expected)
    gradients = [
        torch.autograd.grad((y * weights).sum(), [*x.parameters()]) for x, y in ((ours, found), (theirs, expected))
    ]
    torch.testing.assert_close(*gradients)


def test_the_worked_example(monkeypatch):
    """The cell is x ↦ state/2 + x. An episode begins at the third step, and the second was truncated with s′ = 2."""
    monkeypatch.setitem(memory._CELLS, "gru", (torch.nn.GRUCell, lambda x, _, carried: (carried[0] / 2 + x[:, :1],), 1))
    cell = Memory(Architecture(memory="gru", memory_size=1), 1, "pi")
    cell.cell.weight_ih.data.fill_(1), cell.cell.bias_ih.data.zero_()
    steps, begins, successors = torch.ones(1, 3, 1), torch.tensor([[0.0, 0, 1]]), torch.tensor([[[1.0], [2], [1]]])

    def outputs(*arguments):
        return cell(lambda x: x, Sequences(steps, *arguments)).flatten().tolist()

    assert outputs({}, begins) == [1, 1.5, 1]
    assert outputs({}, begins, 0, successors) == [1.5, 2.75, 1.5]
    assert outputs({"pi": torch.tensor([[4.0]])}, begins, 1) == [2.5, 1]
    assert outputs({}, begins, 0, successors[:, 1:2], torch.tensor([[1]])) == [2.75]  # a return over two steps


def by_episode(network, state, stored, method):
    """For each row, what `method` gives at its observation and at its successor, from the episode's start on."""
    now, following = {}, {}
    for episode in np.unique(stored["episode_id"]):
        before = {}
        for row in np.flatnonzero(stored["episode_id"] == episode):
            recall = Recall(torch.tensor(stored["obs"][row : row + 1]), before)
            now[row], before = method(network, state, recall), recall.after
            following[row] = method(network, state, Recall(torch.tensor(stored["next_obs"][row : row + 1]), before))
    return [torch.cat([each[row] for row in sorted(each)]).detach() for each in (now, following)]


@pytest.mark.parametrize("vector", ["sync", "tensor"])
def test_a_rollouts_values_come_from_its_own_episodes_alone_and_reach_through_time_limits(vector):
    words = [*small("ppo"), *tensor_env("Trail"), "env.max_episode_steps=5", "algo.learning_rate=0", "algo.memory=lstm"]
    trainer, rollouts = trainer_of(*words, f"env.vector={vector}"), []
    agent = trainer.agent
    for _ in range(3):
        advance(trainer, 12)
        rollouts.append({name: x.copy() for name, x in agent._assessment._columns.items()})
    stored = {name: np.concatenate([each[name] for each in rollouts]) for name in rollouts[0]}
    assert (stored["truncated"] > stored["terminated"]).any() and not stored["begins"][24:26].all()
    found = by_episode(
        agent.network, agent.updater.state, stored, lambda n, s, x: n.eval.distribution_and_value(s, x)[1]
    )
    for name, expected in zip(("value", "next_value"), found, strict=True):
        np.testing.assert_allclose(stored[name], expected, atol=1e-5)
    goes_on = (stored["terminated"] + stored["truncated"])[-2:, None] == 0
    np.testing.assert_allclose(agent._memory, agent._assessment.state_dict()["memory.pi"] * goes_on, atol=1e-5)


@pytest.mark.parametrize("words", ["algo.memory=gru env.normalize_obs=true", "algo.memory=lstm env=Pendulum"])
def test_every_ratio_is_1_before_the_first_step(words):
    """With a rate of 0 every minibatch is the first. A clip range near 0 counts any ratio that is not 1."""
    words = [*small("ppo"), *words.split(), "env.max_episode_steps=7", "algo.learning_rate=0", "algo.clip_range=1e-5"]
    logged = [row for row in rows(train(*words).folder) if "train/clip_fraction" in row]
    assert len(logged) > 5 and all(row["train/clip_fraction"] == 0 for row in logged)


@pytest.mark.parametrize("words", ["env.vector=sync buffer.n_step=3", "env.vector=tensor buffer.capacity=71"])
def test_a_replayed_sequence_gives_what_its_episodes_would_from_their_starts(words):
    """Also in the warm-up, where the policy's own choice is not taken, and round the end of the ring."""
    words = [*small("dqn"), *tensor_env("Trail"), "env.max_episode_steps=5", "algo.learning_rate=0", *words.split()]
    trainer, history = trainer_of(*words, "algo.memory=lstm", *SHORT, "algo.burn_in=2", "engine=eager"), []
    agent, buffer = trainer.agent, trainer.agent.buffer
    for _ in range(50):
        advance(trainer, 1)
        newest = np.arange(buffer.added - 2, buffer.added) % buffer.capacity
        history.append({name: column[newest] for name, column in buffer.columns.items()})
    stored = {name: np.concatenate([each[name] for each in history]) for name in history[0]}
    expected = by_episode(agent.network, agent.updater.state, stored, lambda n, s, x: n.eval.outputs(s, x))

    oldest = buffer.added - buffer.size
    ends = np.arange(oldest + 10 * bool(oldest), buffer.added)  # those that have lost their start are left out
    sample = buffer.sample({"index": ends % buffer.capacity, "added": np.full(len(ends), buffer.added)})
    batch = from_replay(2, {name: torch.from_numpy(np.array(x)) for name, x in sample.items()})
    first = (ends[:, None] + 2 * np.arange(-3, 1)).ravel()
    real, last = first >= 0, first + 2 * sample.get("spans", np.zeros(1, int)).ravel()
    assert batch["weight"].tolist() == real.tolist() and (last > first).any() == (buffer.n_step > 1)
    for name, values, places in zip(("obs", "next_obs"), expected, (first, last), strict=True):
        found = agent.network.eval.outputs(agent.updater.state, batch[name]).detach()
        torch.testing.assert_close(found[real], values[places[real]], atol=1e-5, rtol=0)


OF_DQN = [algo for algo in ALGOS if "head" in algo_config(algo) and "average_reward" not in algo_config(algo)]


@pytest.mark.parametrize("algo", [*OF_DQN, "ddpg", "tqc", "droq"])
@pytest.mark.one_in(3)
def test_the_whole_family_takes_a_memory(algo):
    result = train(*small(algo), "algo.memory=gru", *SHORT, "algo.burn_in=1", "steps=40", "engine=eager")
    assert result.updates > 0


@pytest.mark.parametrize(
    "words",
    [
        "a2c algo.memory=lstm env.vector=async",
        "ppo algo.memory=gru algo.encoder._target_=tests.support.encoders.Everything algo.share_encoder=false",
        "per_dqn algo.memory=gru env=Catch env.frame_stack=2 algo.burn_in=1",
        "td3 algo.memory=lstm algo.share_encoder=true algo.burn_in=1 image_and_vector",
    ],
)
@pytest.mark.one_in(4)
def test_a_run_resumes_inside_an_episode_is_not_moved_by_evaluation_and_exports(words):
    algo, *words = words.split()
    words = [*small(algo), *SHORT, *(probe("Spaces", case=words.pop()) if algo == "td3" else []), *words, "steps=120"]
    assert train(*words, *LOGGED, "out=unbroken").engine == "cpu_graph"
    rlexp.resume(stop_at([94], *words, *LOGGED))
    assert_same_run("unbroken", "stopped")
    assert same_weights("unbroken", train(*words).folder)
    assert main(["export", "unbroken", "trust=true"]) == 0


def test_a_loaded_policy_and_its_onnx_model_remember_until_they_are_reset():
    train(*small("sac"), "algo.memory=lstm", *SHORT, "steps=40", "engine=eager", "out=run")
    assert main(["export", "run"]) == 0
    policy, session = rlexp.load_policy("run"), onnxruntime.InferenceSession("run/final.onnx")
    obs, state, actions = np.float32([0.6, 0.8, 3]), np.zeros((1, 16), np.float32), []
    for _ in range(4):
        action, state = session.run(["action", "next_state"], {"observation": obs[None], "state": state})
        actions.append(policy(obs).item())
        assert action.item() == pytest.approx(actions[-1], abs=1e-5)
    policy.reset()
    assert len(set(actions)) == 4 and policy(obs).item() == actions[0]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        *((algo, f"algo={algo} does not take algo.memory") for algo in ("reinforce", "ppg", "q_table", "hac", "awac")),
        ("avg_reward_dqn", "average_reward"),
        ("dqn env=PointReachDiscrete buffer=her", "buffer=her"),
        ("sac DATA", "cannot learn from dataset="),
        (f"ppo env={batched_envs.__name__}:gymnasiums env.max_episode_steps=null", "next_step"),
        ("ppo algo.sequence_length=5", "must divide algo.n_steps=12 and algo.batch_size=16"),
        ("ppo algo.burn_in=4", "burn_in is for replay"),
        ("dqn algo.batch_size=17", "sequences of only 1"),
        ("dqn buffer.capacity=50", "buffer.capacity of at least 100"),
        ("dqn algo.sequence_length=1e6", "too long"),
    ],
)
def test_what_is_not_offered_is_refused_by_name(words, message):
    algo, *words = words.split()
    with pytest.raises(RequestError, match=message):
        train(*small(algo), "algo.memory=gru", *(pretrained("Pendulum") if words == ["DATA"] else words))


def test_the_manuals_example_works_as_written(monkeypatch, capsys):
    task, use = re.findall(r"```python\n(.*?)```", page("memory-and-masks.md"), re.DOTALL)
    Path("workshop.py").write_text(task, encoding="utf-8")
    monkeypatch.syspath_prepend(Path.cwd())
    for words in commands("memory-and-masks.md"):
        assert main(words) == 0
    printed = capsys.readouterr().out
    assert all(f"{name}: " in printed for name in ("action_mask", "state", "next_state"))
    exec(use, {})
    assert float(capsys.readouterr().out) > 11


class OwnValues(PolicyNetwork):
    takes_masks = True

    def __init__(self, spaces, architecture, /):
        super().__init__()
        self.encoder, self.codec = Encoder(spaces.observation), spaces.observation
        self.memory = Memory(architecture, self.encoder.width, "pi")
        self.head = torch.nn.Linear(self.memory.width, spaces.require_one_discrete_action())

    def values(self, obs):
        return masked(self.head(self.memory(self.encoder, obs)), obs, self.codec)

    def forward(self, obs):
        return self.values(obs).argmax(1, keepdim=True)


class OwnLearner(Learner):
    acts_with, takes_masks, takes_memory = "q", True, True

    def __init__(self, spaces, architecture: Architecture, optimization: Optimization):
        self.q = Network(OwnValues(spaces, architecture))
        self.optimizer = Optimizer(optimization, self.q)

    def update(self, state, batch, inputs, phase):
        target = batch.reward + batch.discount * self.q.eval.values(state, batch.next_obs).amax(1).detach()
        loss = batch.mean((self.q.train.values(state, batch.obs).gather(1, batch.action)[:, 0] - target).square())
        return Update(self.optimizer.step(state, loss, torch.tensor(0.01)), {"loss": loss})


class Overriding(OwnLearner):
    def update(self, *arguments):
        return super().update(*arguments)


def test_a_users_learner_takes_both_if_the_class_of_its_update_says_so():
    Path("conf/algo").mkdir(parents=True)
    keys = f"algo: {{_target_: {__name__}.OwnLearner, batch_size: 16}}"
    Path("conf/algo/own.yaml").write_text(f"# @package _global_\ndefaults: [/base/network, /base/off_policy]\n{keys}")
    words = ["algo=own", *masked_envs.masked(), "steps=160", "test.episodes=5", "engine=cpu_graph"]
    assert 0 < rows(train(*words, "algo.memory=gru", *SHORT).folder)[-1]["train/loss"] < 1000
    with pytest.raises(RequestError, match="sets takes_masks"):
        train(*words, f"algo._target_={__name__}.Overriding")


def test_the_length_of_sequences_is_shown_and_kept_and_idle_keys_are_pointed_out(capsys):
    words = [*small("ppo"), "steps=24", "engine=eager", "algo.batch_size=12", "algo.memory_size=8"]
    train(*words, "algo.memory=gru", "log.verbose=1", "out=run")
    assert "The GRU learns from sequences of 12 steps" in "".join(capsys.readouterr())
    with pytest.raises(RequestError, match=r"sequences of 12 steps, and .* would have 4"):
        rlexp.resume("run", "steps=48", "algo.batch_size=8")
    assert rlexp.resume("run", "steps=48", "algo.batch_size=24").steps == 48
    with pytest.raises(RequestError, match=r"trained with algo\.memory_size=8"):
        train(*words, "algo.memory=gru", "algo.memory_size=9", "init_from=run")
    train(*words, "algo.sequence_length=4")
    assert "algo.memory_size and algo.sequence_length can have no effect" in capsys.readouterr().err
