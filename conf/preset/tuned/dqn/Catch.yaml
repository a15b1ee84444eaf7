# @package _global_
steps: 4000
buffer:
  capacity: 5000
algo:
  net_arch: []  # the image encoder ends in a hidden layer of its own
  gamma: 0.9
  learning_rate: 1e-3
  learning_starts: 200
  target_update_interval: 100
  exploration_fraction: 0.5
