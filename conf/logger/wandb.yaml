# Weights & Biases; offline if there is no login
wandb:
  _target_: rlexp.loggers.wandb.WandbOutput
  project: null  # null is $WANDB_PROJECT, or rlexp
  entity: null
  group: null    # null groups the runs that differ only in their seed
  tags: []
  mode: auto     # online, offline or disabled; auto is $WANDB_MODE, or online if logged in
