# @package _global_
# Behaviour cloning from dataset=, with no environment steps
defaults:
  - override /buffer: dataset
steps: 0
algo:
  _target_: rlexp.learners.bc.BehaviourCloning
  agent: rlexp.agents.CloningAgent
  net_arch: [64, 64]  # the network keys are PPO's, so that it can start from this policy
  activation: tanh
  layer_norm: false
  encoder: null
  ortho_init: true
  log_std_init: 0.0
  squashed_actions: false
  optimizer: adam
  optimizer_kwargs: {}
  max_grad_norm: null
  learning_rate: 1e-3
  batch_size: 32
  ent_coef: 1e-3
  l2_coef: 0.0
  n_epochs: auto      # shuffled passes; auto is 10, unless n_batches is set
  n_batches: null
