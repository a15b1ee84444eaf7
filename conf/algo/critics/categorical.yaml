# @package algo
# Probabilities on a grid, to which the rewards are scaled
critics:
  _target_: rlexp.learners.critic_heads.CategoricalCritics
n_atoms: 101
return_bound: 5.0  # rewards are scaled so that returns stay within ± this
