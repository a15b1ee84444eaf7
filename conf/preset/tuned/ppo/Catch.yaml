# @package _global_
steps: 10000
env:
  n_envs: 8
algo:
  net_arch: []  # the image encoder ends in a hidden layer of its own
  gamma: 0.9
  n_steps: 32
  n_epochs: 3
  learning_rate: 5e-4
  ent_coef: 0.01
