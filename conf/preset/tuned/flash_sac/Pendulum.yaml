# @package _global_
steps: 8000
algo:
  net_arch: [16]
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  learning_rate: {type: cosine, start: 5e-3, end: 5e-4}
  tau: 0.03
  n_atoms: 51
