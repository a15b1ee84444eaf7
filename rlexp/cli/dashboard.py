"""`rlexp dashboard`."""

from rlexp.cli.arguments import Parser, read_keys
from rlexp.commands.dashboard import KEYS, make_dashboard

USAGE = """\
rlexp dashboard [key=value ...]

Adds a saved view to a wandb project: returns by group, losses and speed. It needs `wandb login`.

  project=NAME        by default $WANDB_PROJECT, or rlexp
  entity=NAME         by default $WANDB_ENTITY, or your login's own
  name=rlexp          the view's name
  save=false          only list the plots; needs no login or server
  out=FILE.json       write the view's specification, and do not save it unless save=true
"""


def main(arguments: list[str]) -> int:
    keys = read_keys("dashboard", Parser().parse_intermixed_args(arguments).words, KEYS)
    print(*make_dashboard(keys), sep="\n")
    return 0
