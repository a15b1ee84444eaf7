# @package _global_
# dqn's, with the one-step returns that the bonus needs. Unmeasured.
steps: 300000
env:
  n_envs: 4
buffer:
  capacity: 50000
algo:
  net_arch: [128, 128]
  learning_rate: lin_1e-3
  gamma: 0.995
  target_update_interval: 1000
  learning_starts: 1000
  batch_size: 128
  gradient_steps: 4
  exploration_fraction: 0.15
  exploration_final_eps: 0.1
