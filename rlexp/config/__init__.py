"""From the command line's words and YAML files to a checked plan. Only `construct` and `plans` load PyTorch."""
