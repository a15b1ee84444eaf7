"""`python -m rlexp`."""

import sys

from rlexp.cli.main import command

sys.exit(command())
