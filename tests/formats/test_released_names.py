"""Every name that version 0.2.0 showed in its manual or wrote in its configs. None may be taken from these lists."""

import importlib
import json
import pickle
import pkgutil
from pathlib import Path

import gymnasium
import pytest

import rlexp
from rlexp.config.library import Library
from rlexp.config.merging import flatten
from rlexp.core.imports import locate
from rlexp.core.state import Saved, Stateful
from rlexp.old_names import MOVED

IN_THE_MANUAL = {
    "rlexp": "train resume load_policy load_env __version__",
    "rlexp.cli.main": "command",  # which installed scripts call
    "rlexp.core.checks": "Fraction PositiveFraction",
    "rlexp.core.errors": "Interrupted",
    "rlexp.core.schedules": "Rate",
    "rlexp.envs": "FrameStack Locomotion",
    "rlexp.learners": "Learner Network Optimization Optimizer Target Update",
    "rlexp.learners.dqn": "Fit",
    "rlexp.loggers": "Output",
    "rlexp.losses.value": "error huber",
    "rlexp.nets": "Architecture PolicyNetwork",
    "rlexp.nets.encoder": "Encoder",
    "rlexp.run.callbacks": "Callback",
}
IN_CONFIG_FILES = json.loads((Path(__file__).parent / "fixtures" / "1" / "targets.json").read_text())


@pytest.mark.parametrize("module", IN_THE_MANUAL)
def test_what_the_manual_imported_can_be_imported(module):
    assert [name for name in IN_THE_MANUAL[module].split() if not hasattr(importlib.import_module(module), name)] == []


def test_config_files_name_the_same_code_since_a_resume_compares_the_names():
    library = Library()
    for file, names in IN_CONFIG_FILES.items():
        values = [value for _, value in flatten(library.load(file))]
        for name in names:
            assert name in values, file
            if ":" in name:
                module, env_id = name.split(":")
                assert importlib.import_module(module) and env_id in gymnasium.registry
            else:
                assert isinstance(locate(name), type)


@pytest.mark.parametrize(("old", "new"), MOVED.items())
def test_a_module_that_moved_is_found_under_its_old_name(old, new):
    before, now = (vars(importlib.import_module(f"rlexp.{name}")) for name in (old, new))
    own = [name for name, value in now.items() if getattr(value, "__module__", None) == f"rlexp.{new}"]
    assert own and all(before[name] is now[name] for name in own)


def test_a_class_that_was_renamed_is_the_same_class():
    assert locate("rlexp.agents.acting.Actor") is locate("rlexp.agents.policy.ActionSelector")
    assert pickle.loads(b"crlexp.config.jobs\n_run_job\n.") is locate(
        "rlexp.commands.jobs._run_job"
    )  # in Slurm's queue
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("rlexp.agents.never_there")


def test_every_part_spells_out_the_names_that_it_saves_under():
    for module in pkgutil.walk_packages(rlexp.__path__, "rlexp."):
        for kind in () if module.name == "rlexp.__main__" else vars(importlib.import_module(module.name)).values():
            if isinstance(kind, type) and Stateful in kind.__mro__[1:]:
                assert isinstance(vars(kind).get("saved", Saved()), Saved), kind


def test_a_users_part_may_list_attributes_alone_and_repeat_its_parents():
    class Ours(Stateful):
        saved, _renamed = Saved(total="_renamed"), 0

    class Theirs(Ours):
        saved, newer = (*Ours.saved, "count", "_extra"), ("_extra",)
        count, _extra = 1, 2

    part = Theirs()
    part.load_state_dict({"total": 4, "count": 5})
    assert part.state_dict() == {"total": 4, "count": 5, "extra": 2}
