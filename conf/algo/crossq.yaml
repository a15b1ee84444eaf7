# @package _global_
# SAC with batch renormalisation and no target network (continuous actions)
defaults:
  - /base/network
  - /base/action_noise
  - /base/off_policy
algo:
  _target_: rlexp.learners.crossq.CrossQ
  net_arch: {pi: [256, 256], qf: [1024, 1024]}
  learning_rate: 1e-3
  critic_learning_rate: null   # null follows learning_rate
  optimizer_kwargs: {betas: [0.5, 0.999]}
  batch_size: 256
  n_critics: 2
  policy_delay: 3              # critic updates for each of the actor
  ent_coef: auto               # learned from 1; auto_0.1 starts there; a number is fixed
  target_entropy: auto         # minus the number of action dimensions
  batch_norm: true
  batch_norm_momentum: 0.01
  batch_norm_eps: 1e-3
  renorm_warmup_steps: 100000  # a layer's first updates, in which it is plain batch normalisation
  use_sde: false
  sde_sample_freq: -1          # steps between draws of gSDE's noise; -1 is once for each rollout
  use_sde_at_warmup: false
  log_std_init: -3.0           # for gSDE
