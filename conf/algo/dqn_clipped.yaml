# @package _global_
# DQN with a loss that pushes small overestimates down
defaults:
  - dqn
  - override /algo/loss: clipped
algo:
  net_arch: [256, 256]
