# @package _global_
# Implicit Q-learning from dataset=, and then online if steps is set (continuous actions)
defaults:
  - /base/actor_critic
  - /base/pretraining
steps: 0
algo:
  _target_: rlexp.learners.iql.IQL
  net_arch: [256, 256]
  learning_rate: {type: cosine, start: 3e-4}  # the actor's
  critic_learning_rate: 3e-4                  # of Q and V
  expectile: 0.7
  inverse_temperature: 3.0                    # an action's weight is exp(this × advantage)
  max_weight: 100.0
  pretrain:
    required: true  # a run without dataset= is refused
    clone_updates: 0
    offline_updates: 1000000
    return_span: 1000.0  # rewards are scaled so that the best and worst episodes lie this far apart; null is off
