# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for InvertedDoublePendulum-v2. Unmeasured here.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 512
  n_steps: 128
  gamma: 0.98
  learning_rate: 0.000155454
  ent_coef: 1.05057e-6
  clip_range: 0.4
  n_epochs: 10
  gae_lambda: 0.8
  max_grad_norm: 0.5
  vf_coef: 0.695929
