"""The entry point: pick the command, and turn its errors into a few lines and an exit code."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Callable, Sequence
from functools import partial

from rlexp.cli import COMMANDS
from rlexp.core.errors import Interrupted, RequestError, RlexpError, suggest
from rlexp.core.version import VERSION

HELP = """\
rlexp trains reinforcement-learning agents from Hydra configs.

  rlexp algo=sac env=Pendulum [key=value ...]    train
  rlexp FILE.yaml [key=value ...]                train from a saved config, into a new folder
  rlexp -m algo=dqn,ppo env=CartPole seed=0,1    sweep over values; jobs=2 runs two at once
  rlexp search algo=sac env=Pendulum             search for settings, and write best.yaml
  rlexp runs [FOLDER] [watch=true]               list runs, with their status, progress and score
  rlexp diff RUN RUN                             show how two runs' settings, code and versions differ
  rlexp clean FOLDER                             remove finished runs' checkpoints, after asking
  rlexp report FOLDER [threshold=...]            compare runs, in a table and in report.html
  rlexp dashboard                                build the project's wandb workspace
  rlexp resume RUN [steps=...]                   continue a stopped run or sweep, or extend a finished one
  rlexp eval RUN [episodes=100 video=true]       score, record or show a policy
  rlexp eval SWEEP env.kwargs.g=2,5 out=FOLDER   score each policy on each variant, for a report
  rlexp collect RUN episodes=50 out=FOLDER       record demonstrations, for dataset=FOLDER
  rlexp export RUN format=onnx|sb3 out=FILE      take a policy out
  rlexp import MODEL.zip env=... out=FOLDER      bring a Stable-Baselines3 model in
  rlexp list [KIND]                              show the algos, envs, buffers, loggers, presets,
                                                 experiments or parts that there are
  rlexp doctor                                   check this installation on each device

RUN is a run's folder, or `latest`. Each command has its own --help.

Common keys:
  env=NAME            a short name, any Gymnasium id, or my_module:Mine-v0
  steps=1e5  seed=0  out=FOLDER  device=auto  env.n_envs=8
  preset=tuned        tuned, zoo or none
  logger=wandb        or tensorboard, or 'logger=[wandb,tensorboard]'
  algo.learning_rate=3e-4  algo.batch_size=256  'algo.net_arch=[64,64]'
  eval.every_steps=1e4  eval.episodes=10  test.episodes=100
  name=TEXT  notes=TEXT  tags=a,b

Flags:
  --dry-run           check a run, sweep or search, and estimate its time and memory; writes nothing
  --cfg job           show every key of the composed config (--resolve, --package KEY)
  --info              show which files it is composed from
  --config-dir DIR    add your own config folder, or several; ./conf is always read
  --version

Tab completion: eval "$(rlexp -sc install=bash)", or zsh; for fish, rlexp -sc install=fish | source
"""


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        code = _chosen(arguments)()
        sys.stdout.flush()
        return code
    except RlexpError as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            sys.excepthook(type(error), error, error.__traceback__)
        else:
            print(f"Error: {error}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt as interrupt:
        print(interrupt if isinstance(interrupt, Interrupted) else "Interrupted.", file=sys.stderr)
        return interrupt.exit_code if isinstance(interrupt, Interrupted) else 128 + signal.SIGINT
    except BrokenPipeError:  # as in `rlexp list | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def command() -> int:
    """The console script. Unlike `main`, it owns the process."""
    from rlexp.run.signals import StopSignals

    StopSignals.second_interrupt = signal.SIG_DFL
    code = main()
    gc.collect()
    gc.freeze()  # or Python would search all of PyTorch's objects for garbage several more times as it exits
    return code


def _chosen(arguments: list[str]) -> Callable[[], int]:
    asks_for_help = not arguments or arguments == ["help"] or {"-h", "--help", "--hydra-help"} & set(arguments)
    if arguments and arguments[0] in COMMANDS:
        module = importlib.import_module(COMMANDS[arguments[0]])
        return partial(_show, module.USAGE) if asks_for_help else partial(module.main, arguments[1:])
    if asks_for_help or "--version" in arguments:
        return partial(_show, HELP if asks_for_help else f"rlexp {VERSION}\n")
    if arguments[0].isalpha():
        raise RequestError(
            f"There is no command {arguments[0]}.{suggest(arguments[0], COMMANDS)} `rlexp --help` lists them."
        )
    return partial(importlib.import_module("rlexp.cli.train").main, arguments)


def _show(text: str) -> int:
    print(text, end="")
    return 0
