# @package _global_
# Experimental: fits differences of Q, and is not expected to learn
defaults:
  - dqn
  - override /algo/bootstrap: q_difference
