algo.learning_rate: tag(log, interval(5e-5, 5e-3))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.n_steps: [32, 64, 128, 256]
algo.n_epochs: [2, 4, 8]
algo.gae_lambda: interval(0.3, 0.97)
algo.exploration_fraction: interval(0.05, 0.6)
algo.exploration_final_eps: interval(0.0, 0.2)
