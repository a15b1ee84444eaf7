algo.learning_rate: tag(log, interval(5e-5, 5e-3))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.net_arch: [[64, 64], [128, 128], [256, 256]]
algo.batch_size: [32, 64, 128]
algo.target_update_interval: int(tag(log, interval(10, 10000)))
algo.exploration_fraction: interval(0.02, 0.5)
algo.exploration_final_eps: interval(0.0, 0.15)
