# @package algo
# One value from each critic
critics:
  _target_: rlexp.learners.critic_heads.ScalarCritics
n_target_critics: null  # the target takes the least of so many, drawn for each update; null is all
actor_maximises: min    # or mean
