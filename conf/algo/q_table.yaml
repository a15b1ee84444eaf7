# @package _global_
# Tabular Q-learning (discrete observations and actions)
defaults:
  - /base/off_policy
  - /base/epsilon_greedy
steps: 400000
env:
  n_envs: 10
buffer:
  capacity: 10000
  sampler: latest     # uniform learns from the whole buffer
algo:
  _target_: rlexp.learners.q_table.QLearning
  agent: rlexp.agents.TabularAgent
  gamma: 0.99
  learning_rate: 0.1
  initial_value: 1.0
  batch_size: 32
  train_freq: null    # null collects one batch, rounded up to whole vector steps
  learning_starts: 0
  exploration_initial_eps: 0.25
  exploration_final_eps: 0.25
