# @package _global_
# Deep Q-learning (discrete actions)
defaults:
  - /base/network
  - /base/off_policy
  - /base/epsilon_greedy
  - override /algo/head: scalar
  - override /algo/bootstrap: max
  - override /algo/loss: huber
algo:
  _target_: rlexp.learners.dqn.DQN
  learning_rate: 1e-4
  batch_size: 32
  train_freq: 4
  tau: 1.0
  target_update_interval: 10000  # in environment steps
  max_grad_norm: 10.0
  dueling: false
  noisy: false
  noisy_std: 0.5
