# The rows of dataset=, for behaviour cloning
_target_: rlexp.buffers.Demonstrations
device: auto
