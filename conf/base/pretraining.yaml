# @package _global_
algo:
  pretrain:                 # before the first step, if there is a dataset
    clone_updates: 1000     # of the actor alone, towards the demonstrated actions
    offline_updates: 10000  # ordinary ones, on the data set
