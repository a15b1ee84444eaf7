"""From a PyTorch function to a graph of simple operations: trace, lower and simplify."""
