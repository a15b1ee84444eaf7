"""Every algorithm by its file, and settings that give its update another shape. Each gives small overrides."""

from functools import partial

from tests.support.masked_envs import masked
from tests.support.probes import probe
from tests.support.running import ALGOS, algo_config, pretrained, small


def _with(algo, words):
    return lambda: [*small(algo), *words.split()]


_SHORT_MEMORY = ["algo.memory=gru", "algo.memory_size=8", "algo.sequence_length=4", "algo.burn_in=2"]
VARIANTS = {algo: partial(small, algo) for algo in ALGOS} | {
    "sac-gsde": _with("sac", "algo.use_sde=true algo.sde_sample_freq=3 algo.train_freq=5 algo.use_sde_at_warmup=true"),
    "sac-prioritized-3-step": _with("sac", "buffer=prioritized buffer.n_step=3 algo.ent_coef=0.1 algo.n_critics=3"),
    "sac-pretrained": lambda: [*small("sac"), *pretrained("Pendulum"), "buffer=prioritized", "env.normalize_obs=true"],
    "bc-continuous": lambda: [*small("bc"), "env=Pendulum", pretrained("Pendulum")[0], "algo.l2_coef=0.01"],
    "sac-normalised": _with("sac", "env.normalize_obs=true env.normalize_reward=true algo.layer_norm=true"),
    "td3-prioritized-ou": _with("td3", "buffer=prioritized algo.noise.type=ornstein_uhlenbeck algo.optimizer=adamw"),
    "ppo-kl-stop": _with("ppo", "algo.target_kl=1e-4 algo.learning_rate=0.003 algo.n_epochs=6 algo.clip_range_vf=0.1"),
    "ppo-gsde": _with("ppo", "env=Pendulum algo.use_sde=true algo.ent_coef=0.01 algo.clip_range=lin_0.2"),
    "a2c-gsde": _with("a2c", "env=Pendulum algo.use_sde=true algo.normalize_advantage=true"),
    "ppg-continuous": _with("ppg", "env=Pendulum algo.n_value_epochs=3"),
    "reinforce-baseline": _with("reinforce", "algo.baseline=true algo.activation=gelu"),
    "dqn-her": _with("dqn", "env=PointReachDiscrete buffer=her env.max_episode_steps=9"),
    "dqn-pixels": _with("dqn", "env=Catch"),
    "a2c-pixels": _with("a2c", "env=Catch"),
    "sac-image-and-vector": lambda: [*small("sac"), *probe("Spaces", case="image_and_vector")],
    "ppo-gru-masked": lambda: [*small("ppo"), *masked(multi="true"), "algo.memory=gru", "algo.memory_size=8"],
    "sac-lstm": _with("sac", "algo.memory=lstm algo.memory_size=8 algo.sequence_length=4 algo.burn_in=2"),
    "rainbow-gru-masked": lambda: [*small("rainbow"), *masked(), *_SHORT_MEMORY],
    "sarsa-prioritized-2-step": _with("sarsa", "buffer=prioritized buffer.n_step=2"),
}
NEURAL_VARIANTS = {name: words for name, words in VARIANTS.items() if "net_arch" in algo_config(name.split("-")[0])}
