# @package _global_
algo:
  noise:        # added to actions in [-1, 1] while collecting
    type: none  # gaussian or ornstein_uhlenbeck
    std: 0.1
    theta: 0.15 # this and dt are for ornstein_uhlenbeck
    dt: 0.01
