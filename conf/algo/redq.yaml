# @package _global_
# SAC with ten critics and twenty updates a step (continuous actions)
# Chen et al., 2021, "Randomized Ensembled Double Q-Learning". The actor's update shares the critics' last batch.
defaults:
  - sac
  - override /algo/critics: subset
own_keys: [algo.train_freq, algo.gradient_steps]
algo:
  n_critics: 10
  gradient_steps: 20
  policy_delay: 20  # critic updates for each of the actor
  learning_starts: 5000
