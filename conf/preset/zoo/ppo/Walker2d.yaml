# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Walker2d-v4. Unmeasured here.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 32
  n_steps: 512
  gamma: 0.99
  learning_rate: 5.05041e-5
  ent_coef: 0.000585045
  clip_range: 0.1
  n_epochs: 20
  gae_lambda: 0.95
  max_grad_norm: 1
  vf_coef: 0.871923
