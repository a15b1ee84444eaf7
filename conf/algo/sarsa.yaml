# @package _global_
# Deep SARSA: values the policy that filled a small buffer
defaults:
  - dqn
  - override /algo/bootstrap: next_action
buffer:
  capacity: 10000
