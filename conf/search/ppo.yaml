algo.learning_rate: tag(log, interval(5e-5, 5e-3))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.gae_lambda: [0.8, 0.9, 0.95, 0.98, 1.0]
algo.ent_coef: tag(log, interval(1e-6, 0.05))
algo.n_steps: [32, 128, 512, 2048]
algo.batch_size: [64, 128, 256]
algo.n_epochs: [4, 10, 20]
