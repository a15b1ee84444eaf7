# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Humanoid-v4. Unmeasured here.
steps: 10000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 256
  n_steps: 512
  gamma: 0.95
  learning_rate: 3.56987e-5
  ent_coef: 0.00238306
  clip_range: 0.3
  n_epochs: 5
  gae_lambda: 0.9
  max_grad_norm: 2
  vf_coef: 0.431892
  log_std_init: -2
  ortho_init: false
  net_arch: {pi: [256, 256], vf: [256, 256]}
  activation: relu
