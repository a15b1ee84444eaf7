# @package _global_
# Soft Actor-Critic (continuous actions)
defaults:
  - /base/actor_critic
  - /base/pretraining
algo:
  _target_: rlexp.learners.sac.SAC
  net_arch: [256, 256]
  learning_rate: 3e-4
  ent_coef: auto             # learned from 1; auto_0.1 starts there; a number is fixed
  target_entropy: auto       # minus the number of action dimensions
  target_update_interval: 1  # in updates, counted over the whole run
  use_sde: false
  sde_sample_freq: -1        # steps between draws of gSDE's noise; -1 is once for each rollout
  use_sde_at_warmup: false
  log_std_init: -3.0         # for gSDE
