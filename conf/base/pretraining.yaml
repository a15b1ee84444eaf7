# @package _global_
algo:
  pretrain:                 # before the first step, if there is a dataset
    clone_updates: 1000     # of the actor alone, towards the demonstrated actions
    offline_updates: 10000  # ordinary ones, on the data set
    batch_share: 0.0        # above 0, so much of each batch is the data set's, which stays out of the replay buffer
