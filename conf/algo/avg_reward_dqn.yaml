# @package _global_
# DQN relative to the average reward, for tasks that never end
defaults:
  - dqn
  - override /algo/average_reward: tracked
