"""Data sets of transitions, in Minari's folders and in .npz files."""
