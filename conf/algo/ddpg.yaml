# @package _global_
# Deep Deterministic Policy Gradient (continuous actions)
defaults:
  - td3
algo:
  n_critics: 1
  policy_delay: 1
  target_policy_noise: 0.0
