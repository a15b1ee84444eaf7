"""From a PyTorch function to an ONNX Runtime session: trace, lower, simplify, cache."""
