"""Runs that rlexp did not make: logs of other tools, and tables of published curves."""
