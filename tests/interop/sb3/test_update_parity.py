"""Given the same weights, batches and noise, our updates are those of Stable-Baselines3's own `train()`.

Its models are built here by hand, from its own defaults, so that the adapter cannot hide a difference.
"""

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces as gym
from sb3_contrib import QRDQN, TQC, CrossQ
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import ReplayBufferSamples, RolloutBufferSamples

from rlexp.agents.updater import Updater
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.plans import make_plan
from rlexp.config.saved import resolve
from rlexp.core.env_spaces import Spaces
from rlexp.core.progress import Progress
from rlexp.core.transitions import ReplayBatch, RolloutBatch
from rlexp.engines import Engine
from rlexp.interop.sb3.weights import TEMPERATURE, Translation
from rlexp.learners.weights import load_parts, save_parts

ROWS, UPDATES, RATE = 32, 4, 1e-3
CONTINUOUS, DISCRETE = gym.Box(-1.0, 1.0, (2,)), gym.Discrete(3)
CLASSES = {"sac": sb3.SAC, "td3": sb3.TD3, "ddpg": sb3.DDPG, "dqn": sb3.DQN, "qrdqn": QRDQN}
CLASSES |= {"ppo": sb3.PPO, "a2c": sb3.A2C, "tqc": TQC, "crossq": CrossQ}


class Blank(gymnasium.Env):
    def __init__(self, action_space):
        self.observation_space, self.action_space = gym.Box(-10.0, 10.0, (5,)), action_space


class GivenRows:
    """Stands for a buffer."""

    device = None

    def __init__(self, columns):
        self.columns = columns

    def sample(self, draws):
        return dict(self.columns)


class TorchNoise:
    """Stands for our generator, and draws what Stable-Baselines3 would after the same `torch.manual_seed`."""

    def standard_normal(self, dtype, out):
        out[...] = torch.empty(out.shape).normal_().numpy()


class Pair:
    def __init__(self, algo, action_space, ours, theirs, engine="eager"):
        words = [f"algo={algo}", "env=CartPole", "preset=none", "algo.net_arch=[16,12]", f"algo.learning_rate={RATE}"]
        plan = make_plan(resolve(compose(Library(), [*words, *(f"algo.{word}" for word in ours)]).config), "", "")
        env = Blank(action_space)
        self.spaces = Spaces(env.observation_space, action_space)
        self.learner = plan.make_learner(self.spaces)
        if algo == "crossq":  # which draws for s′ first
            self.learner.noise = lambda size, noise=self.learner.noise: dict(reversed(noise(size).items()))
        batch_type = RolloutBatch if algo in ("ppo", "a2c") else ReplayBatch
        self.updater = Updater(self.learner, Engine(engine, torch.device("cpu")), Progress(1), TorchNoise(), batch_type)

        theirs = theirs | {"policy_kwargs": {"net_arch": [16, 12]} | theirs.get("policy_kwargs", {})}
        theirs |= {} if batch_type is RolloutBatch else {"buffer_size": 1}
        self.model = CLASSES[algo]("MlpPolicy", env, learning_rate=RATE, device="cpu", seed=0, **theirs)
        self.model.set_logger(Logger(None, []))
        with torch.no_grad():  # so that targets differ from what they follow, and no layer is near zero
            for weight in self.model.policy.parameters():
                weight += 0.1 * torch.randn_like(weight)
            if algo == "sac" and engine != "eager":
                # A narrower policy stays off tanh's plateau. There, the last bit in which ONNX Runtime's tanh differs
                # from PyTorch's moves a row's log(1 − tanh² + 1e-6) by up to 0.2, and neither is exact.
                self.model.actor.log_std.bias -= 2
        self.translation = Translation(algo, self.spaces, 2, self.model.use_sde)
        self.networks = {name: part for name, part in self.learner.parts.items() if "optimizer" not in name}
        load_parts(self.networks, self.updater.state, self.their_weights())
        self.start = self.their_weights()
        self.rng, self._prepared = np.random.default_rng(0), set()

    def our_weights(self):
        return save_parts(self.networks, self.updater.state)

    def their_weights(self):
        arrays = {name: value.numpy().copy() for name, value in self.model.policy.state_dict().items()}
        if getattr(self.model, TEMPERATURE, None) is not None:
            arrays[TEMPERATURE] = self.model.log_ent_coef.detach().numpy().reshape(()).copy()
        return self.translation.from_sb3(arrays, self.our_weights())

    def normal(self, *shape):
        return self.rng.standard_normal(shape, np.float32)

    def update_ours(self, columns, seed=0):
        phase, source = self.learner.phase(self.updater.calls), GivenRows(columns)
        draws = {"index": np.arange(len(columns["obs"]))}
        if (phase, len(draws["index"])) not in self._prepared:
            self._prepared.add((phase, len(draws["index"])))
            self.updater.prepare(phase, source, draws)
        torch.manual_seed(seed)
        self.updater.run(phase, source, draws)

    def assert_same_losses(self, leaving_out=()):
        ours, theirs = self.updater.metrics(), self.model.logger.name_to_value
        names = set(theirs) - {f"train/{name}" for name in ("explained_variance", *leaving_out)}
        assert any(name.endswith("loss") for name in names)
        assert {name: ours[name] for name in names} == pytest.approx(
            {name: float(theirs[name]) for name in names}, rel=2e-5, abs=2e-6
        )
        theirs.clear()

    def assert_same_weights(self):
        """To a thousandth of one step of Adam."""
        ours, theirs = self.our_weights(), self.their_weights()
        for part, layers in ours.items():
            for layer, array in layers.items():
                np.testing.assert_allclose(array, theirs[part][layer], 0, RATE / 1000, err_msg=f"{part}.{layer}")

    def assert_all_moved(self):
        for part, layers in self.our_weights().items():
            assert any(np.abs(array - self.start[part][layer]).max() > 5e-6 for layer, array in layers.items()), part


def replay_batch(pair, n_step):
    action = pair.spaces.action.random_rows(ROWS, pair.rng)
    obs, next_obs, reward = pair.normal(ROWS, 5), pair.normal(ROWS, 5), 2 * pair.normal(ROWS)
    terminated = (pair.rng.random(ROWS) < 0.25).astype(np.float32)
    discounts = (0.99 ** pair.rng.integers(1, n_step + 1, ROWS)).astype(np.float32)
    ours = {"obs": obs, "action": action, "next_obs": next_obs, "reward": reward, "terminated": terminated}
    theirs = [obs, action, next_obs, terminated[:, None], reward[:, None], discounts[:, None]]
    samples = ReplayBufferSamples(*map(torch.tensor, theirs if n_step > 1 else theirs[:-1]))
    return ours | {"discount": discounts * (1 - terminated)}, samples


def optimizer(name, **options):
    return {"policy_kwargs": {"optimizer_class": getattr(torch.optim, name), "optimizer_kwargs": options}}


OFF_POLICY = {
    "sac": ("sac", [], {}),
    "sac from a small alpha": (
        "sac",
        ["ent_coef=auto_0.1", "target_entropy=0.5"],
        {"ent_coef": "auto_0.1", "target_entropy": 0.5},
    ),
    "sac with fixed alpha": ("sac", ["ent_coef=0.2"], {"ent_coef": 0.2}),
    "sac with three critics": ("sac", ["n_critics=3"], {"policy_kwargs": {"n_critics": 3}}),
    "sac with gsde": ("sac", ["use_sde=true"], {"use_sde": True}),
    "td3": ("td3", [], {}),
    "td3 with much noise": ("td3", ["target_policy_noise=1.0"], {"target_policy_noise": 1.0}),
    "ddpg": ("ddpg", [], {}),
    "dqn": ("dqn", [], {}),
    "dqn clipped and blended": ("dqn", ["max_grad_norm=0.05", "tau=0.3"], {"max_grad_norm": 0.05, "tau": 0.3}),
    "dqn with adamw": ("dqn", ["optimizer=adamw"], optimizer("AdamW")),
    "dqn with sgd": ("dqn", ["optimizer=sgd", "optimizer_kwargs={momentum:0.9}"], optimizer("SGD", momentum=0.9)),
    "qrdqn": ("qrdqn", ["n_quantiles=7"], {"policy_kwargs": {"n_quantiles": 7}}),
    "tqc": ("tqc", [], {}),
    "tqc with three critics that drop more": (
        "tqc",
        ["n_critics=3", "n_quantiles=7", "top_quantiles_to_drop_per_net=4"],
        {"top_quantiles_to_drop_per_net": 4, "policy_kwargs": {"n_critics": 3, "n_quantiles": 7}},
    ),
    "crossq before it renormalises": ("crossq", [], {}),
    "crossq as it begins to": (
        "crossq",
        ["renorm_warmup_steps=0", "policy_delay=1"],
        {"policy_delay": 1, "policy_kwargs": {"renorm_warmup_steps": 0}},
    ),
}


def check_off_policy(case, n_step, engine):
    algo, ours, theirs = OFF_POLICY[case]
    pair = Pair(algo, DISCRETE if "dqn" in algo else CONTINUOUS, ours, theirs, engine)
    for seed in range(UPDATES):
        columns, samples = replay_batch(pair, n_step)
        pair.model.replay_buffer.sample = lambda *_, samples=samples, **__: samples
        torch.manual_seed(seed)
        pair.model.train(gradient_steps=1, batch_size=ROWS)
        pair.update_ours(columns, seed)
        pair.assert_same_losses()
        if "dqn" in algo and seed == 1:  # both refresh the target between updates, by the step count
            pair.model.target_update_interval = 1
            pair.model._on_step()
            pair.model.logger.name_to_value.clear()
            for name, value in pair.learner.refresh(dict(pair.updater.state)).items():
                pair.updater.state[name].copy_(value)
        pair.assert_same_weights()
    pair.assert_all_moved()


@pytest.mark.parametrize("case", OFF_POLICY)
def test_off_policy_updates_match(case):
    check_off_policy(case, 1, "eager")


@pytest.mark.parametrize("case", ["sac", "td3", "dqn", "qrdqn", "tqc"])
def test_n_step_updates_match(case):
    check_off_policy(case, 3, "eager")


def test_a_captured_update_matches():
    check_off_policy("sac", 1, "cpu_graph")


def rollout_batch(pair, rows, drift):
    """Steps of a policy that is `drift` away from the present one."""
    obs = pair.normal(rows, 5)
    with torch.no_grad():
        if pair.model.use_sde:
            pair.model.policy.reset_noise(rows)
        action, value, log_prob = (tensor.numpy() for tensor in pair.model.policy(torch.tensor(obs)))
    action = action.reshape(rows, -1).astype(pair.spaces.action.dtype)
    ours = {
        "obs": obs,
        "action": action,
        "value": value[:, 0] + drift * pair.normal(rows),
        "log_prob": log_prob + drift * pair.normal(rows),
        "advantage": pair.normal(rows) + 0.5,
        "returns": pair.normal(rows),
    }
    return ours, RolloutBufferSamples(*(torch.tensor(column).float() for column in ours.values()))


def train_both(pair, batches):
    pair.model.rollout_buffer.get = lambda *_, **__: (samples for _, samples in batches)
    pair.model.n_epochs = 1
    pair.model.train()
    pair.updater.clear_halt()
    for columns, _ in batches:
        pair.update_ours(columns)


ON_POLICY = {
    "ppo discrete": ("ppo", DISCRETE, [], {}),
    "ppo multi-discrete": ("ppo", gym.MultiDiscrete([2, 4]), ["ent_coef=0.1"], {"ent_coef": 0.1}),
    "ppo continuous": ("ppo", CONTINUOUS, ["ent_coef=0.1"], {"ent_coef": 0.1}),
    "ppo with value clipping": ("ppo", CONTINUOUS, ["clip_range_vf=0.2"], {"clip_range_vf": 0.2}),
    "ppo on raw advantages": ("ppo", DISCRETE, ["normalize_advantage=false"], {"normalize_advantage": False}),
    "ppo with gsde": ("ppo", CONTINUOUS, ["use_sde=true", "ent_coef=0.1"], {"use_sde": True, "ent_coef": 0.1}),
    "a2c discrete": ("a2c", DISCRETE, ["ent_coef=0.1"], {"ent_coef": 0.1}),
    "a2c continuous": ("a2c", CONTINUOUS, ["normalize_advantage=true"], {"normalize_advantage": True}),
    "a2c with gsde": ("a2c", CONTINUOUS, ["use_sde=true"], {"use_sde": True}),
    "a2c with adam": ("a2c", DISCRETE, ["optimizer=adam"], {"use_rms_prop": False}),
}


@pytest.mark.parametrize("case", ON_POLICY)
def test_on_policy_updates_match(case):
    pair = Pair(*ON_POLICY[case])
    for _ in range(UPDATES):
        train_both(pair, [rollout_batch(pair, ROWS, drift=0.3)])
        if case.startswith("ppo"):
            assert 0 < pair.model.logger.name_to_value["train/clip_fraction"] < 1
        pair.assert_same_losses()
        pair.assert_same_weights()
    pair.assert_all_moved()


def test_ppo_matches_on_short_last_minibatches():
    pair = Pair("ppo", CONTINUOUS, [], {})
    train_both(pair, [rollout_batch(pair, rows, drift=0.1) for rows in (ROWS, 5, 1)])
    pair.assert_same_losses(leaving_out=["n_updates", "loss"])  # theirs count epochs, and log the last loss
    pair.assert_same_weights()


@pytest.mark.parametrize("engine", ["eager", "cpu_graph"])
def test_ppo_stops_at_the_same_minibatch_on_a_large_kl(engine):
    pair = Pair("ppo", CONTINUOUS, ["target_kl=0.02"], {"target_kl": 0.02}, engine)
    for rollout in (1, 2):  # the second shows that the discarded updates left the optimiser alone
        train_both(pair, [rollout_batch(pair, ROWS, drift) for drift in (0.01, 0.01, 0.6, 0.01)])
        assert pair.updater.counters()["n_updates"] == 2 * rollout
        pair.assert_same_losses(leaving_out=["n_updates", "loss"])
        pair.assert_same_weights()
