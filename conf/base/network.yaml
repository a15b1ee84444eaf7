# @package _global_
algo:
  gamma: 0.99
  net_arch: [64, 64]       # or {pi: [...], vf: [...], qf: [...]}
  activation: relu
  layer_norm: false        # true, or some of the networks, as in [qf]
  encoder: null            # {_target_: module.Class}, or one for each key of the observation
  optimizer: adam          # adamw, radam, rmsprop or sgd
  optimizer_kwargs: {}     # as for the torch.optim class
  max_grad_norm: null
