# @package _global_
# DQN that explores with noise on its weights
defaults:
  - dqn
algo:
  noisy: true
  exploration_initial_eps: 0.0
  exploration_final_eps: 0.0
