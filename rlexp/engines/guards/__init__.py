"""What keeps a captured function from differing from plain PyTorch, on any device.

`rehearsal` runs a function once and finds what a replay would get wrong, with `python_state` for what lies outside
tensors and `user_code` for the line to name. `audit` compares a running program with PyTorch now and then.
"""
