# @package _global_
# Hierarchical Actor-Critic (continuous actions; needs a goal)
defaults:
  - /base/network
  - /base/off_policy
buffer:
  capacity: 500000             # for each level
algo:
  _target_: rlexp.learners.hac.HAC
  agent: rlexp.agents.hierarchical.HierarchicalAgent
  levels: 2
  attempts: 20                 # in one turn of a level; the critics stay between minus this and 0
  gamma: 0.95
  learning_rate: 1e-3
  critic_learning_rate: null   # null follows learning_rate
  batch_size: 100              # for each level
  train_freq: 4
  goal: null                   # null is the environment's desired_goal
  tolerance: null              # one number, or one for each coordinate; null measures compute_reward
  subgoal_tolerance: null      # null follows tolerance
  projection: null             # positions in the observation, or a function's _target_; null is achieved_goal, or all
  goal_low: null               # the range of subgoals; null is that of the observation space
  goal_high: null
  subgoal_test_rate: 0.3       # the share of subgoals that are pursued without noise, and penalised if missed
  hindsight_goals: 3           # each turn is stored again for this many goals: where it ended, then others it passed
  penalize_termination: false  # true pays -attempts where the task ends without success
  random_rate: 0.2             # the chance of a uniformly random action or subgoal
  subgoal_noise: null          # a standard deviation in the goal's units; null is 3% of half its range
  noise:                       # added to level 0's actions in [-1, 1]
    type: gaussian             # none or ornstein_uhlenbeck
    std: 0.1
    theta: 0.15                # this and dt are for ornstein_uhlenbeck
    dt: 0.01
