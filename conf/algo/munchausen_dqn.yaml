# @package _global_
# Soft DQN with a bonus for the log-policy of the action taken
defaults:
  - dqn
  - override /algo/bootstrap: munchausen
