algo.learning_rate: tag(log, interval(1e-4, 1e-2))
algo.net_arch: [[64, 64], [128, 128], [256, 256]]
algo.batch_size: [32, 64, 128, 256]
algo.ent_coef: tag(log, interval(1e-5, 0.05))
algo.l2_coef: tag(log, interval(1e-7, 1e-2))
