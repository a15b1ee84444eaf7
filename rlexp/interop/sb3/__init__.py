"""Stable-Baselines3: training with it, and taking its models in and out."""
