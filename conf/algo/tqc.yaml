# @package _global_
# Truncated Quantile Critics (continuous actions)
# Kuznetsov et al., 2020. The sizes are sb3-contrib's: the paper has five critics of three layers of 512.
defaults:
  - sac
  - override /algo/critics: quantile
algo:
  policy_delay: 1  # critic updates for each of the actor
