# @package _global_
steps: 50000
algo:
  goal: [0.5, 0.035]        # position and velocity
  tolerance: [0.05, 0.035]  # so the goal is the flag: from 0.45 on, and not rolling back
  subgoal_tolerance: [0.03, 0.02]
  subgoal_noise: [0.02, 0.01]
