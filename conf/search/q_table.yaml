algo.learning_rate: tag(log, interval(0.02, 1.0))
algo.gamma: [0.95, 0.98, 0.99, 0.995, 0.999]
algo.exploration_final_eps: interval(0.01, 0.5)
algo.initial_value: [0.0, 1.0, 10.0]
