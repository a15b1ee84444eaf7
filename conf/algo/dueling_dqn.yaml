# @package _global_
# DQN with a state value and advantages
defaults:
  - dqn
algo:
  dueling: true
