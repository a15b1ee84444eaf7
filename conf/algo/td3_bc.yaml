# @package _global_
# TD3 that stays near the actions of dataset=, and goes on online if steps is set (continuous actions)
defaults:
  - td3
  - /base/pretraining
own_keys: [steps]
steps: 0
env:
  normalize_obs: true
algo:
  net_arch: [256, 256]
  learning_rate: 3e-4
  bc_alpha: 2.5  # the weight of Q against cloning; 0 is plain cloning
  pretrain:
    required: true  # a run without dataset= is refused
    clone_updates: 0
    offline_updates: 1000000
