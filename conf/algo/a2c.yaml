# @package _global_
# Advantage actor-critic
defaults:
  - /base/on_policy
algo:
  _target_: rlexp.learners.a2c.A2C
  optimizer: rmsprop
  learning_rate: 7e-4
  n_steps: 5  # for each environment
  gae_lambda: 1.0
  vf_coef: 0.5
  max_grad_norm: 0.5
  share_encoder: true
