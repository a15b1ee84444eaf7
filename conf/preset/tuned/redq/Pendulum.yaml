# @package _global_
# A task this small needs neither ten critics nor twenty updates a step.
steps: 4000
algo:
  net_arch: [64, 64]
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  learning_rate: lin_3e-3
  tau: 0.02
  n_critics: 5
  gradient_steps: 4
  policy_delay: 2
