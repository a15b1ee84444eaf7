# @package algo
# One value from each critic, of which the target takes the lesser of two that are drawn for each update
critics:
  _target_: rlexp.learners.critic_heads.ScalarCritics
n_target_critics: 2
actor_maximises: mean
