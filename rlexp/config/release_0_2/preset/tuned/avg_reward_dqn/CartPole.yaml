# @package _global_
# Raw rewards make a fall an outlier to the Huber loss, and the policy then forgets how to avoid one.
steps: 100000
env:
  n_envs: 10
  normalize_obs: true
  normalize_reward: true
buffer:
  n_step: 3
algo:
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 10
  target_update_interval: 500
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
