# @package _global_
defaults:
  - override /buffer: uniform
algo:
  agent: rlexp.agents.OffPolicyAgent
  train_freq: 1              # vector steps in a rollout
  episodes_per_rollout: null
  gradient_steps: 1          # updates after each rollout; -1 is one for each step collected
  learning_starts: 100       # no updates until this step has passed
  warmup_steps: null         # uniformly random actions until this step; null follows learning_starts
