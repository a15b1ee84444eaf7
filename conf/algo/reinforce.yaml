# @package _global_
# The vanilla policy gradient, with an optional baseline
defaults:
  - /base/on_policy
steps: 10000000
env:
  n_envs: 10
algo:
  _target_: rlexp.learners.reinforce.Reinforce
  net_arch: [128, 128]
  learning_rate: 2.5e-4
  critic_learning_rate: null  # null follows learning_rate
  n_steps: 400                # for each environment
  baseline: false
