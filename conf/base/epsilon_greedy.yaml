# @package _global_
algo:
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.05
  exploration_fraction: 0.1     # of the run; for the exponential schedule, its time constant
  exploration_schedule: linear  # or exponential
