# @package _global_
# SAC with large residual networks of fixed norm and categorical critics (continuous actions)
defaults:
  - /base/actor_critic
algo:
  _target_: rlexp.learners.flash_sac.FlashSAC
  net_arch: {pi: [128, 128], qf: [256, 256]}  # a residual block for each entry
  learning_rate: {type: cosine, start: 3e-4, end: 1.5e-4}
  batch_size: 512
  learning_starts: 10000
  tau: 0.01
  policy_delay: 2                # critic updates for each of the actor
  ent_coef: auto_0.01
  target_entropy: auto
  target_entropy_scale: 0.47818  # of minus the number of action dimensions: the entropy of a Gaussian with σ = 0.15
  n_atoms: 101
  return_bound: 5.0              # rewards are scaled so that returns stay within ± this, which the atoms span
  longest_noise_hold: 16         # exploration noise is held for n steps up to this, with a chance that falls as 1/n²
