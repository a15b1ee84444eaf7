# @package _global_
# Each answer is paid at once and changes nothing later, so a short horizon loses nothing.
steps: 150000
env:
  n_envs: 16
  normalize_reward: true
algo:
  memory: gru
  memory_size: 64
  sequence_length: 16
  net_arch: [64]
  n_steps: 64
  batch_size: 256
  n_epochs: 4
  learning_rate: 3e-3
  gamma: 0.5
