# @package _global_
# Q(λ) on fresh rollouts, with no replay or target network (discrete actions)
defaults:
  - /base/network
  - /base/epsilon_greedy
  - override /buffer: rollout
algo:
  _target_: rlexp.learners.pqn.PQN
  agent: rlexp.agents.OnPolicyAgent
  net_arch: [120, 84]
  layer_norm: true
  dueling: false
  optimizer: radam
  learning_rate: lin_2.5e-4
  max_grad_norm: 10.0
  n_steps: 128      # for each environment
  batch_size: 128
  n_epochs: 4
  gae_lambda: 0.65  # the λ of Q(λ)
  exploration_fraction: 0.5
