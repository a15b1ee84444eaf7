# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
steps: 10000000
algo:
  learning_starts: 50000
  exploration_fraction: 0.025
  net_arch: []
