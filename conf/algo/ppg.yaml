# @package _global_
# Phasic Policy Gradient
defaults:
  - /base/on_policy
steps: 10000000
env:
  n_envs: 64
  normalize_reward: true
algo:
  _target_: rlexp.learners.ppg.PPG
  agent: rlexp.agents.PhasicAgent
  gamma: 0.999
  gae_lambda: 0.95
  learning_rate: 5e-4
  n_steps: 256             # for each environment
  batch_size: 2048
  n_epochs: 1              # passes for the policy
  n_value_epochs: null     # passes for the value; null follows n_epochs
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null
  normalize_advantage: true
  ent_coef: 0.01
  vf_coef: 0.5
  max_grad_norm: 0.5
  n_policy_iterations: 32  # rollouts between auxiliary phases
  n_aux_epochs: 6
  aux_batch_size: 1024
  aux_learning_rate: null  # null follows learning_rate
  clone_coef: 1.0          # weight of the KL term that holds the policy in place
  aux_vf_coef: 1.0         # weight of the value network's own loss
