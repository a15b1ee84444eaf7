# @package _global_
# DQN with prioritised replay
defaults:
  - dqn
  - override /buffer: prioritized
