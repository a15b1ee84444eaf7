# @package buffer
capacity: 1000000
n_step: 1
device: auto  # auto keeps it on the GPU if it fits; cpu or cuda
