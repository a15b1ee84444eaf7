algo.learning_rate: tag(log, interval(1e-4, 3e-2))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.ent_coef: tag(log, interval(1e-6, 0.05))
algo.baseline: [true, false]
algo.normalize_advantage: [true, false]
