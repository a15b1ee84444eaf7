# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for HalfCheetah-v4. Unmeasured here.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 64
  n_steps: 512
  gamma: 0.98
  learning_rate: 2.0633e-5
  ent_coef: 0.000401762
  clip_range: 0.1
  n_epochs: 20
  gae_lambda: 0.92
  max_grad_norm: 0.8
  vf_coef: 0.58096
  log_std_init: -2
  ortho_init: false
  net_arch: {pi: [256, 256], vf: [256, 256]}
  activation: relu
