# @package _global_
# Narrow networks and an update for every four steps, which wins on the clock.
steps: 500000
env:
  n_envs: 4
algo:
  net_arch: [128, 128]
  gamma: 0.98
  learning_starts: 10000
  learning_rate: lin_3e-3
  policy_delay: 2
  ent_coef: auto_0.1
  renorm_warmup_steps: 20000
