# @package _global_
# The temperature is on the scale of the normalised rewards.
steps: 150000
env:
  n_envs: 10
  normalize_reward: true
algo:
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 16
  target_update_interval: 1000
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
  bootstrap: {temperature: 0.003}
