"""Comparing runs from their folders alone. Nothing here imports PyTorch."""
