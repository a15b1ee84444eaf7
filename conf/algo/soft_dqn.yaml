# @package _global_
# Entropy-regularised DQN
defaults:
  - dqn
  - override /algo/bootstrap: soft
