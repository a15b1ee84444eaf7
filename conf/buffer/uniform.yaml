# Replay with every row equally likely
defaults:
  - /base/replay
_target_: rlexp.buffers.Replay
sampler: uniform  # sweep goes through all rows in order; latest takes the newest
