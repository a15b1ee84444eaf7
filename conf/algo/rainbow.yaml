# @package _global_
# Double, dueling, noisy, prioritised, categorical, three-step DQN
defaults:
  - noisy_dqn
  - override /algo/head: categorical
  - override /algo/bootstrap: double
  - override /buffer: prioritized
algo:
  dueling: true
buffer:
  n_step: 3
