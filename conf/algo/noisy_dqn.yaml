# @package _global_
# DQN that explores with noise on its weights
defaults:
  - dqn
own_keys: [algo.exploration_initial_eps, algo.exploration_final_eps]
algo:
  noisy: true
  exploration_initial_eps: 0.0
  exploration_final_eps: 0.0
