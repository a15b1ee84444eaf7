"""The built-in configuration, installed as `rlexp.conf`."""
