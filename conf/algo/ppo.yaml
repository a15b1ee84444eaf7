# @package _global_
# Proximal Policy Optimization
defaults:
  - /base/on_policy
algo:
  _target_: rlexp.learners.ppo.PPO
  learning_rate: 3e-4
  n_steps: 2048        # for each environment
  batch_size: 64       # null is the whole rollout
  n_epochs: 10
  gae_lambda: 0.95
  clip_range: 0.2
  clip_range_vf: null
  target_kl: null      # a minibatch's KL above 1.5 times this ends the rollout's updates
  normalize_advantage: true
  vf_coef: 0.5
  max_grad_norm: 0.5
  share_encoder: true
