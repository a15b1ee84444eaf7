"""Modules and classes that have moved since a release. Programs and queued jobs still find them by their old names."""

import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_SB3 = ("backend", "envs", "model", "saved_settings", "settings", "spaces", "state", "statistics", "trainer", "weights")
_BY_PACKAGE = {
    "agents": {"acting": "policy", "bulk": "chunked", "ledger": "metric_sums", "turns": "subgoals"},
    "core": {"task": "env_spaces"},
    "envs": {"player": "runner"},
    "interop": {"sb3_export": "sb3.exporting", "sb3_import": "sb3.importing", "sb3_zip": "sb3.zip_file"},
}
MOVED = {f"{package}.{old}": f"{package}.{new}" for package, row in _BY_PACKAGE.items() for old, new in row.items()}
MOVED |= {f"interop.sb3_{name}": f"interop.sb3.{name}" for name in _SB3}
MOVED |= {f"interop.{name}": f"datasets.{name}" for name in ("minari_files", "npz_files")}
MOVED |= {"interop.datasets": "datasets.reading", "config.jobs": "commands.jobs"}
RENAMED = {"Actor": "ActionSelector", "Turns": "SubgoalStack", "Bulk": "ChunkedFunction", "Ledger": "MetricSums"}
RENAMED |= {"Player": "EnvRunner", "News": "PreResetCalls"}


class OldNames(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name.startswith("rlexp.") and name.removeprefix("rlexp.") in MOVED else None

    def exec_module(self, old: ModuleType) -> None:
        new = vars(importlib.import_module(f"rlexp.{MOVED[old.__name__.removeprefix('rlexp.')]}"))
        vars(old).update({name: value for name, value in new.items() if not name.startswith("__")})
        vars(old).update({before: new[now] for before, now in RENAMED.items() if now in new})
