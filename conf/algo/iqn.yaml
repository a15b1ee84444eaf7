# @package _global_
# DQN that learns the whole quantile function of returns
defaults:
  - dqn
  - override /algo/head: implicit
algo:
  learning_rate: 5e-5
  max_grad_norm: null
  exploration_final_eps: 0.01
