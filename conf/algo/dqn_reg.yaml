# @package _global_
# DQN with a loss that also lowers Q
defaults:
  - dqn
  - override /algo/loss: regularised
algo:
  net_arch: [256, 256]
