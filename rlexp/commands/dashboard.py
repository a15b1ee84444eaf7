"""Adding a saved view to a wandb project."""

import os
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError, os_errors_as
from rlexp.core.files import write_json
from rlexp.run.folder import require_new_file
from rlexp.study import dashboard

KEYS = {"project": None, "entity": None, "name": "rlexp", "save": None, "out": None}


def make_dashboard(keys: dict[str, Any]) -> list[str]:
    """Returns what was done."""
    for key in ("project", "entity", "name"):
        if isinstance(keys[key], list | dict) or keys[key] == "":
            raise RequestError(f"{key} takes one name.")
    if not isinstance(keys["save"], bool | None):
        raise RequestError(f"save={keys['save']} must be true or false.")
    project, name = str(keys["project"] or os.environ.get("WANDB_PROJECT") or "rlexp"), str(keys["name"] or "rlexp")
    entity = keys["entity"] or os.environ.get("WANDB_ENTITY")
    if set(project) & set("/\\#?%:"):
        raise RequestError(f"project={project} may have none of / \\ # ? % : in it. A team goes in entity=.")

    done = []
    if keys["out"] is not None:
        specification, path = dashboard.specification(name, project), require_new_file(Path(str(keys["out"])))
        with os_errors_as(RequestError, f"Cannot write {path}", "Choose another place."):
            write_json(path, specification)
        done.append(f"Wrote {path}")
    if keys["save"] or (keys["save"] is None and keys["out"] is None):
        done.append(f"Saved the workspace: {dashboard.save(name, project, str(entity) if entity else None)}")
    else:
        done.append(f"{dashboard.outline(name, project)}\nNothing was sent to wandb.")
    return done
