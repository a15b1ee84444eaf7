# @package _global_
# PPO with an LSTM each for the policy and the value, on the defaults of sb3-contrib's RecurrentPPO
defaults:
  - ppo
algo:
  memory: lstm
  memory_size: 256
  n_steps: 128
  batch_size: 128
