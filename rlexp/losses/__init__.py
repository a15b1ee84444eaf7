"""Losses and targets: tensors in, tensors out. Each gives one number for each row, unless it says otherwise."""
