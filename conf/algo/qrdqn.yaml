# @package _global_
# DQN that learns quantiles of returns
defaults:
  - dqn
  - override /algo/head: quantile
algo:
  learning_rate: 5e-5
  max_grad_norm: null
  exploration_final_eps: 0.01
  exploration_fraction: 0.005
