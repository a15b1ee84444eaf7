# @package _global_
# Twin Delayed DDPG (continuous actions)
defaults:
  - /base/actor_critic
algo:
  _target_: rlexp.learners.td3.TD3
  net_arch: [400, 300]
  learning_rate: 1e-3
  value_tau: null  # the critics' blend rate; null follows tau
  policy_delay: 2
  target_policy_noise: 0.2
  target_noise_clip: 0.5
  noise:
    type: gaussian
