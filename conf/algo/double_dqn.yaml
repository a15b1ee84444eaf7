# @package _global_
# DQN whose trained network picks the next action
defaults:
  - dqn
  - override /algo/bootstrap: double
