# @package _global_
steps: 20000
algo:
  levels: 3
  attempts: 4
  learning_rate: lin_1e-3
