# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for Hopper-v4.
steps: 1000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 32
  n_steps: 512
  gamma: 0.999
  learning_rate: 9.80828e-5
  ent_coef: 0.00229519
  clip_range: 0.2
  n_epochs: 5
  gae_lambda: 0.99
  max_grad_norm: 0.7
  vf_coef: 0.835671
  log_std_init: -2
  ortho_init: false
  net_arch: {pi: [256, 256], vf: [256, 256]}
  activation: relu
