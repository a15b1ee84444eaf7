algo.learning_rate: tag(log, interval(1e-4, 5e-3))
algo.gamma: [0.9, 0.95, 0.98]
algo.attempts: [5, 10, 20, 30]
algo.subgoal_test_rate: interval(0.1, 0.5)
algo.random_rate: interval(0.05, 0.4)
algo.noise.std: interval(0.05, 0.5)
