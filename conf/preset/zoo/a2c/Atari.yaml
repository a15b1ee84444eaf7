# @package _global_
# From RL Baselines3 Zoo 2.9.2 (Raffin, 2020). Unmeasured here.
# The Zoo uses TensorFlow's form of RMSprop, and this PyTorch's.
steps: 10000000
env:
  n_envs: 16
algo:
  ent_coef: 0.01
  vf_coef: 0.25
  net_arch: []
