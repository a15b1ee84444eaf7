# @package _global_
# DQN that learns probabilities of returns on a fixed grid
defaults:
  - dqn
  - override /algo/head: categorical
