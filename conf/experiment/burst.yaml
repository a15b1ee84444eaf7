# @package _global_
# For off-policy methods: 50 updates after every 50 steps
algo:
  train_freq: 50
  gradient_steps: 50
  learning_starts: 1000
