# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for InvertedPendulum-v2. Unmeasured here.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 64
  n_steps: 32
  gamma: 0.999
  learning_rate: 0.000222425
  ent_coef: 1.37976e-7
  clip_range: 0.4
  n_epochs: 5
  gae_lambda: 0.9
  max_grad_norm: 0.3
  vf_coef: 0.19816
