# @package _global_
# REDQ that draws half of each batch from dataset= while it learns online (continuous actions)
# Ball et al., 2023, "Efficient Online Reinforcement Learning with Offline Data". The initial weights are PyTorch's.
defaults:
  - redq
algo:
  layer_norm: [qf]
  target_entropy_scale: 0.5  # of minus the number of action dimensions, under target_entropy=auto
  backup_entropy: true       # false leaves the entropy out of the critics' target, as for sparse rewards
  pretrain:
    required: true  # a run without dataset= is refused
    clone_updates: 0
    offline_updates: 0
    batch_share: 0.5
