# Learn values relative to a running average reward
_target_: rlexp.learners.dqn.AverageReward
rate: 0.01           # the average's step size at the start
decay: 0.55          # it shrinks by this factor
decay_steps: 50000   # over this many steps,
min_rate: 1e-5       # down to this
terminal: absorbing  # zero charges the average only while an episode lasts
