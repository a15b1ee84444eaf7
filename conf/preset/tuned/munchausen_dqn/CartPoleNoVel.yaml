# @package _global_
# CartPole's, with dqn's memory. Unmeasured.
steps: 150000
env:
  n_envs: 10
  normalize_reward: true
algo:
  memory: gru
  memory_size: 32
  sequence_length: 8
  burn_in: 4
  learning_starts: 2000
  batch_size: 128
  learning_rate: lin_1e-3
  gradient_steps: 16
  target_update_interval: 1000
  exploration_fraction: 0.2
  exploration_final_eps: 0.1
  bootstrap: {temperature: 0.003}
