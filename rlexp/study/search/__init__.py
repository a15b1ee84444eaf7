"""Hyperparameter search with Optuna. It is handed a function that makes a run's task, and knows no config."""
