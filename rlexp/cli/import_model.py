"""`rlexp import`."""

import shlex

from rlexp.cli.arguments import location_and_keys

USAGE = """\
rlexp import MODEL.zip env=NAME [key=value ...]

Turns a model of Stable-Baselines3 or sb3-contrib, such as SAC, PPO or TQC, into a folder that rlexp can evaluate,
export and fine-tune. No code in the zip is run.

  env=NAME                 the environment that it was trained in; also +env.kwargs.KEY=, env.wrappers=
  env.frame_stack=4        if it was trained under VecFrameStack; with env.frame_style=repeat, FrameStackObservation
  out=FOLDER               by default a new folder under outputs/
  normalization=FILE.pkl   its VecNormalize statistics; none if it scaled only the rewards
  algo.activation=         module.Class, for an activation that rlexp has no name for
"""


def main(arguments: list[str]) -> int:
    location, words, config_dirs = location_and_keys("import", arguments, "a Stable-Baselines3 zip")
    from rlexp.commands.import_model import import_model

    folder, notes = import_model(location, words, config_dirs)
    place = folder.absolute() if str(folder).startswith("-") else folder
    print(*notes, sep="\n")
    print(f"To score it:     rlexp eval {shlex.quote(str(place))}")
    print(f"To fine-tune it: rlexp {shlex.quote(str(place / 'config.yaml'))} steps=1e5")
    return 0
