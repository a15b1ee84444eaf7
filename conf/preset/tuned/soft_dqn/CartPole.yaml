# @package _global_
# The temperature is on the scale of the normalised rewards.
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
  normalize_reward: true
buffer:
  n_step: 3
algo:
  layer_norm: true
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 10
  target_update_interval: 500
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
  bootstrap: {temperature: 0.003}
