import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from rlexp.cli import COMMANDS
from rlexp.cli.completion import suggestions
from rlexp.cli.main import main
from tests.support.running import ALGOS, COMMAND, QUIET, ROOT, command, only_clones, small


@pytest.mark.slow
def test_every_algorithm_runs_through_the_real_command():
    """All but the first share a process, so that PyTorch is imported only twice."""
    script = "import sys; from rlexp.cli.main import main; sys.exit(sum(main(line.split()) for line in sys.stdin))"
    lines = [
        " ".join([*small(algo), "preset=none", "test.episodes=2", "eval.episodes=1", f"out={algo}"]) for algo in ALGOS
    ]
    assert command(*lines[0].split()).returncode == 0
    subprocess.run(
        [sys.executable, "-c", script], input="\n".join(lines[1:]), text=True, check=True, capture_output=True
    )
    for algo in ALGOS:
        summary = json.loads(Path(algo, "summary.json").read_text())
        assert (summary["status"], summary["algo"], summary["steps"]) == (
            "finished",
            algo,
            0 if only_clones(algo) else 200,
        )
        assert summary["updates"] > 0 and summary["engine"] != "eager" and summary["test_return_mean"] is not None


@pytest.mark.parametrize(
    "arguments",
    ["", "--help", "--version", "list", "algo=sac env=Pendulum --cfg job", *(f"{name} --help" for name in COMMANDS)],
)
def test_quick_answers_import_nothing_heavy(arguments):
    result = command(*arguments.split(), env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert result.returncode == 0 and result.stdout and "rlexp.cli.main" in imported
    assert not imported & {"torch", "gymnasium", "onnxruntime", "wandb"}


def test_a_mistake_gets_one_line_and_a_traceback_only_on_request():
    result = command("algo=sac", "env=Pendulum", "stpes=1")
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 1)
    result = command("algo=sac", "env=Pendulum", "stpes=1", env=os.environ | {"HYDRA_FULL_ERROR": "1"})
    assert result.returncode == 2 and "Traceback" in result.stderr


def test_an_error_in_the_users_own_environment_keeps_its_traceback():
    Path("my_envs.py").write_text(
        "import gymnasium\nfrom gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Mine(CartPoleEnv):\n    def step(self, action):\n        return 1 / 0\n"
        "gymnasium.register('Mine-v0', Mine)\n"
    )
    result = command("algo=dqn", "env=my_envs:Mine-v0", "out=run")
    assert result.returncode == 1 and 'my_envs.py", line 5' in result.stderr
    assert json.loads(Path("run/summary.json").read_text())["status"] == "failed"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resum", "Did you mean resume?"),
        ("list algoz", "Did you mean algos?"),
        ("algo=sac --nope", "Unrecognized arguments: --nope"),
        ("algo=sac --config-dir nowhere", "does not exist"),
        ("resume", "Name a run's folder"),
    ],
)
def test_mistakes_in_the_command(arguments, message, capsys):
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err


def test_list_shows_the_users_own_files_too(capsys):
    Path("conf/algo").mkdir(parents=True)
    Path("conf/algo/mine.yaml").write_text("# My idea\ndefaults: [dqn]\n")
    assert main(["list", "algos"]) == 0
    listed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (
        set(listed) == {*ALGOS, "auto", "mine"}
        and listed["mine"] == "My idea"
        and "Experimental" in listed["qdiff_dqn"]
    )


def test_showing_the_config(capsys):
    assert main(["algo=ppo", "--cfg", "job", "eval.seed=${steps}", "steps=7", "--resolve", "-p", "eval"]) == 0
    assert yaml.safe_load(capsys.readouterr().out)["seed"] == 7
    assert main(["algo=ddpg", "env=Foo-v0", "--info"]) == 0
    assert [Path(line).stem for line in capsys.readouterr().out.splitlines() if "/algo/" in line] == ["td3", "ddpg"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rlexp res", ["resume", "resume="]),
        ("rlexp algo=s", ["algo=sac", "algo=sarsa", "algo=soft_dqn"]),
        ("rlexp -m algo=dqn,pp", ["algo=dqn,ppg", "algo=dqn,ppo"]),
        ("rlexp algo=ppo algo.clip", ["algo.clip_range=", "algo.clip_range_vf="]),
        ("rlexp algo=dqn algo/h", ["algo/head="]),
        ("rlexp algo=sac chec", ["checkpoint."]),
        ("rlexp preset=", ["preset=none", "preset=tuned", "preset=zoo"]),
        ("rlexp resume l", ["latest"]),
    ],
)
def test_completions(line, expected):
    assert suggestions(line) == expected


def test_completion_in_bash():
    script = 'eval "$(rlexp -sc install=bash)"; '
    script += 'COMP_WORDBREAKS=" =:" COMP_LINE="rlexp env=Pend" COMP_POINT=14; _rlexp; echo $COMPREPLY'
    env = os.environ | {"PATH": f"{Path(COMMAND[0]).parent}:{os.environ['PATH']}"}
    assert subprocess.check_output(["bash", "-c", script], env=env, text=True) == "Pendulum\n"


def test_the_wheel_is_complete_and_trains_in_an_unrelated_folder(tmp_path):
    source = tmp_path / "source"
    for name in ("rlexp", "conf"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    expected = {
        f"rlexp/{path.relative_to(source)}".replace("rlexp/rlexp/", "rlexp/") for path in source.glob("*/**/*.*")
    }
    python = [sys.executable, "-m"]
    subprocess.run(
        [*python, "build", "--wheel", "--no-isolation", "-o", "dist", source], check=True, capture_output=True
    )
    (wheel,) = Path("dist").iterdir()
    assert {name for name in zipfile.ZipFile(wheel).namelist() if name.startswith("rlexp/")} == expected

    subprocess.run(
        [*python, "pip", "install", "--no-deps", "--no-index", "-t", "site", wheel], check=True, capture_output=True
    )
    shutil.rmtree(source)
    installed, env = [tmp_path / "site/bin/rlexp"], os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site/rlexp/conf") in subprocess.check_output([*installed, "--info"], env=env, text=True)
    output = subprocess.check_output([*installed, *small("sac"), "test.episodes=1"], env=env, text=True)
    assert "preset tuned/sac/Pendulum" in output and "Finished 200 steps" in output


def test_the_command_composes_once_and_is_at_most_ten_frames_from_its_first_update():
    """The frames run from the installed script to the call of the captured update, both counted."""
    Path("probe.py").write_text(
        """
import sys, traceback
from rlexp.cli.main import command
from rlexp.config import request
from rlexp.engines.guarded import GuardedProgram

compose, run, composed = request.compose, GuardedProgram.run, []
request.compose = lambda *arguments: composed.append(1) or compose(*arguments)

def report(program):
    names = [frame.name for frame in traceback.extract_stack()]
    if "learn" in names:
        sys.exit(print(len(composed), len(names)))
    return run(program)

GuardedProgram.run = report
command()
"""
    )
    probed = subprocess.run(
        [sys.executable, "probe.py", *QUIET, *small("sac"), "algo.gradient_steps=1", "env.vector=sync"],
        capture_output=True,
        text=True,
    )
    compositions, frames = map(int, probed.stdout.split())
    assert compositions == 1 and frames <= 10
