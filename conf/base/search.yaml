# @package search
trials: 40
seeds: 3            # a trial's score is the mean of this many runs' final tests
confirm_seeds: 5    # fresh seeds for the winner and for the starting settings
first_seed: 1000    # seeds count up from here, which leaves the usual ones unseen
space: null         # a file in conf/search/; null is the algorithm's own, and none is empty
sampler: tpe        # or random
prune: true         # stop a trial, on any of its seeds, once it falls behind the finished trials
startup_trials: 5   # how many must have finished first
storage: null       # an Optuna storage URL; null is SQLite in the search's folder
name: null          # the study's name there; null is the algorithm and the environment
