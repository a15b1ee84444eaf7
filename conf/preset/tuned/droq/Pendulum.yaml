# @package _global_
# A task this small does not need twenty updates a step.
steps: 6000
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  learning_rate: lin_3e-3
  tau: 0.02
  gradient_steps: 2
  policy_delay: 1
