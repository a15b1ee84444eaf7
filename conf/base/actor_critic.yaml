# @package _global_
defaults:
  - network
  - off_policy
algo:
  batch_size: 256
  tau: 0.005
  n_critics: 2
  critic_learning_rate: null  # null follows learning_rate
  share_encoder: false        # true trains one encoder, with the critics' loss
  noise:                      # added to actions in [-1, 1] while collecting
    type: none                # gaussian or ornstein_uhlenbeck
    std: 0.1
    theta: 0.15               # this and dt are for ornstein_uhlenbeck
    dt: 0.01
