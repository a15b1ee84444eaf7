# @package _global_
# Advantage-weighted actor-critic: from dataset=, and then online unless steps=0 (continuous actions)
defaults:
  - /base/actor_critic
  - /base/pretraining
algo:
  _target_: rlexp.learners.awac.AWAC
  net_arch: [256, 256]
  learning_rate: 3e-4
  beta: 2.0                # on the scale of the returns; a very large one is plain cloning
  baseline_action: sample  # or mean: the policy's action that the stored one is compared with
