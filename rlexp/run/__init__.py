"""One run: the loop, evaluation, checkpoints, and the folder that holds them."""
