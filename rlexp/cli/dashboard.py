"""`rlexp dashboard`."""

import os
from pathlib import Path

from rlexp.cli.arguments import Parser, read_keys
from rlexp.core.errors import RequestError
from rlexp.core.files import write_json
from rlexp.run.folder import require_new_file
from rlexp.study import dashboard

USAGE = """\
rlexp dashboard [key=value ...]

Adds a saved view to a wandb project: returns by group, losses and speed. It needs `wandb login`.

  project=NAME        by default $WANDB_PROJECT, or rlexp
  entity=NAME         by default $WANDB_ENTITY, or your login's own
  name=rlexp          the view's name
  save=false          only list the plots; needs no login or server
  out=FILE.json       write the view's specification, and do not save it unless save=true
"""

_KEYS = {"project": None, "entity": None, "name": "rlexp", "save": None, "out": None}


def main(arguments: list[str]) -> int:
    keys = read_keys("dashboard", Parser().parse_intermixed_args(arguments).words, _KEYS)
    for key in ("project", "entity", "name"):
        if isinstance(keys[key], list | dict) or keys[key] == "":
            raise RequestError(f"{key} takes one name.")
    if not isinstance(keys["save"], bool | None):
        raise RequestError(f"save={keys['save']} must be true or false.")
    project, name = str(keys["project"] or os.environ.get("WANDB_PROJECT") or "rlexp"), str(keys["name"] or "rlexp")
    entity = keys["entity"] or os.environ.get("WANDB_ENTITY")
    if set(project) & set("/\\#?%:"):
        raise RequestError(f"project={project} may have none of / \\ # ? % : in it. A team goes in entity=.")

    if keys["out"] is not None:
        specification, path = dashboard.specification(name, project), require_new_file(Path(str(keys["out"])))
        try:
            write_json(path, specification)
        except OSError as error:
            raise RequestError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
        print(f"Wrote {path}")
    if keys["save"] or (keys["save"] is None and keys["out"] is None):
        print(f"Saved the workspace: {dashboard.save(name, project, str(entity) if entity else None)}")
    else:
        print(f"{dashboard.outline(name, project)}\nNothing was sent to wandb.")
    return 0
