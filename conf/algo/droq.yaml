# @package _global_
# REDQ with dropout and layer normalisation in place of eight critics (continuous actions)
# Hiraoka et al., 2022, "Dropout Q-Functions for Doubly Efficient Reinforcement Learning".
defaults:
  - redq
algo:
  n_critics: 2
  layer_norm: [qf]
  dropout_rate: 0.01  # in the critics, and also in their targets
