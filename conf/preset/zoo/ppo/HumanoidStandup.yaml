# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020), for HumanoidStandup-v2. Unmeasured here.
steps: 10000000
env:
  normalize_obs: true
  normalize_reward: true
algo:
  batch_size: 32
  n_steps: 512
  gamma: 0.99
  learning_rate: 2.55673e-5
  ent_coef: 3.62109e-6
  clip_range: 0.3
  n_epochs: 20
  gae_lambda: 0.9
  max_grad_norm: 0.7
  vf_coef: 0.430793
  log_std_init: -2
  ortho_init: false
  net_arch: {pi: [256, 256], vf: [256, 256]}
  activation: relu
