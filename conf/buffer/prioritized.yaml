# Replay that favours rows with large errors
defaults:
  - /base/replay
_target_: rlexp.buffers.PrioritizedReplay
alpha: 0.6                                  # 0 is uniform
beta: {type: linear, start: 0.4, end: 1.0}  # how fully importance weights undo the bias
epsilon: 1e-5                               # added to each error
