algo.learning_rate: tag(log, interval(1e-4, 1e-2))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.net_arch: [[32], [32, 32], [64, 64], [128, 128]]
algo.batch_size: [128, 256, 512]
algo.tau: tag(log, interval(0.002, 0.08))
algo.longest_noise_hold: [1, 4, 16]
