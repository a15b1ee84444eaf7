# The latest algo.n_steps of each environment, for on-policy methods
_target_: rlexp.buffers.Rollout
