# @package _global_
steps: 300000
env:
  n_envs: 16
  normalize_obs: true
  normalize_reward: true
algo:
  net_arch: [64, 64]
  n_steps: 64
  learning_rate: lin_1e-3
  gae_lambda: 0.95
  exploration_fraction: 0.2
  exploration_final_eps: 0.2
