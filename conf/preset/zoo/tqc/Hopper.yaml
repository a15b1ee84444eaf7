# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Hopper-v4. Unmeasured here.
steps: 1000000
algo:
  learning_starts: 10000
  top_quantiles_to_drop_per_net: 5
