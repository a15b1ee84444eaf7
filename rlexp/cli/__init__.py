"""The `rlexp` command."""
