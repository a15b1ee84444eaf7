"""Every name that version 0.2.0 showed in its manual or wrote in its configs. None may be taken from these lists."""

import importlib
import json
from pathlib import Path

import gymnasium
import pytest

from rlexp.config.library import Library
from rlexp.config.merging import flatten
from rlexp.core.imports import locate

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
