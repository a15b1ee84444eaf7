# @package _global_
defaults:
  - network
  - override /buffer: rollout
algo:
  agent: rlexp.agents.OnPolicyAgent
  activation: tanh
  ortho_init: true
  log_std_init: 0.0
  ent_coef: 0.0
  normalize_advantage: false
  squashed_actions: false  # true rescales actions from [-1, 1] to the bounds before they are clipped
  use_sde: false
  sde_sample_freq: -1      # steps between draws of gSDE's noise; -1 is once for each rollout
