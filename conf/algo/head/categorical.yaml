# @package algo
# Probabilities on a grid, which must cover the task's discounted returns
head:
  _target_: rlexp.learners.dqn.CategoricalHead
n_atoms: 51
v_min: -10.0
v_max: 10.0
