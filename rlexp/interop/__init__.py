"""Stable-Baselines3 and ONNX."""
