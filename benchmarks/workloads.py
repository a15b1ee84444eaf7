"""The settings that every contender is timed on."""

from typing import Any, NamedTuple


class Workload(NamedTuple):
    algo: str
    env: str
    steps: int
    keys: dict[str, Any]  # the same names in rlexp, Stable-Baselines3 and SBX, but for memory_size
    n_envs: int = 1
    capacity: int | None = None
    masks: bool = False
    normalize: bool = False  # observations and rewards

    @property
    def atari(self) -> bool:
        return self.env.startswith("ALE/")

    def overrides(self) -> list[str]:
        words = [f"algo={self.algo}", f"env={self.env}", f"steps={self.steps}", f"env.n_envs={self.n_envs}"]
        words += [f"algo.{key}={value}".replace("'", "") for key, value in self.keys.items()]
        words += [f"buffer.capacity={self.capacity}"] if self.capacity else []
        words += ["env.action_masks=true"] if self.masks else []
        words += ["env.normalize_obs=true", "env.normalize_reward=true"] if self.normalize else []
        return [*words, "preset=none", "eval.every_steps=0", "test.episodes=0", "log.verbose=0"]


_SAC = {"learning_rate": 0.001, "batch_size": 100, "net_arch": [64, 64]}
_PPO = {"n_steps": 32, "batch_size": 256, "n_epochs": 20, "gae_lambda": 0.8, "gamma": 0.98, "learning_rate": 0.001}
_DQN = {"learning_rate": 0.0023, "batch_size": 64, "learning_starts": 1000, "target_update_interval": 10}
_DQN |= {"train_freq": 256, "gradient_steps": 128, "net_arch": [256, 256]}
WORKLOADS = {
    "sac-small": Workload("sac", "Pendulum-v1", 5000, _SAC),
    "sac": Workload("sac", "Pendulum-v1", 2000, {"learning_rate": 0.001}),
    "ppo": Workload("ppo", "CartPole-v1", 51200, _PPO, n_envs=8),
    "a2c": Workload("a2c", "CartPole-v1", 100000, {}, n_envs=8),
    "dqn": Workload("dqn", "CartPole-v1", 20000, _DQN),
    "hopper": Workload("ppo", "Hopper-v5", 20480, {}),
    "pong": Workload("dqn", "ALE/Pong-v5", 1000, {"net_arch": []}, capacity=10000),
}
ZOO_RECIPE = WORKLOADS["sac"]._replace(steps=20000)

# rejax clips the value loss, learns after every vector step, and has 64-64 networks for DQN. These settings suit both.
# The buffers are small for its sake too: on a CPU each of its steps takes longer the larger the buffer is.
_JAX_PPO = {"n_steps": 128, "n_epochs": 4, "clip_range_vf": 0.2, "ent_coef": 0.01, "learning_rate": 0.00025}
_JAX_DQN = {"train_freq": 1, "learning_starts": 1000, "target_update_interval": 500, "learning_rate": 0.001}
AGAINST_JAX = {
    "ppo-4": Workload("ppo", "CartPole-v1", 1_024_000, _JAX_PPO | {"batch_size": 128}, n_envs=4),
    "ppo-64": Workload("ppo", "CartPole-v1", 1_024_000, _JAX_PPO | {"batch_size": 1024}, n_envs=64),
    "sac-64": Workload("sac", "Pendulum-v1", 15_000, _SAC, capacity=2000),
    "sac-256": Workload("sac", "Pendulum-v1", 2000, _SAC | {"batch_size": 256, "net_arch": [256, 256]}, capacity=2000),
    "dqn-1": Workload("dqn", "CartPole-v1", 100_000, _JAX_DQN | {"batch_size": 32}, capacity=2000),
    "dqn-10": Workload("dqn", "CartPole-v1", 100_000, _JAX_DQN | {"batch_size": 100, "gradient_steps": 5}, 10, 2000),
}

# RecurrentPPO's defaults, the settings of sb3-contrib's own test of it, and the defaults of the others.
_NO_VELOCITY = "rlexp.tasks.no_velocity:CartPoleNoVel-v1"
_LSTM_64 = {"n_steps": 128, "batch_size": 256, "n_epochs": 10, "learning_rate": 0.0007, "gae_lambda": 0.98}
_LSTM_64 |= {"max_grad_norm": 1, "memory_size": 64, "net_arch": {"pi": [], "vf": [64]}}
AGAINST_CONTRIB = {
    "lstm-256": Workload("recurrent_ppo", _NO_VELOCITY, 3072, {}),
    "lstm-64": Workload("recurrent_ppo", _NO_VELOCITY, 16384, _LSTM_64, n_envs=8, normalize=True),
    "masks": Workload("ppo", "Taxi-v4", 24576, {}, masks=True),
    "tqc": Workload("tqc", "HalfCheetah-v5", 1100, {}),
    "crossq": Workload("crossq", "HalfCheetah-v5", 400, {}),
    "crossq-256": Workload("crossq", "HalfCheetah-v5", 1100, {"net_arch": [256, 256]}),
}
LOCOMOTION = {name: Workload("sac", f"{name}-v5", 2000, {}) for name in ("HalfCheetah", "Walker2d", "Hopper")}
EVERY_WORKLOAD = WORKLOADS | AGAINST_JAX | AGAINST_CONTRIB | LOCOMOTION | {"zoo-recipe": ZOO_RECIPE}
