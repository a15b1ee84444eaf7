"""`rlexp export`."""

from rlexp.cli.arguments import location_and_keys, read_keys

USAGE = """\
rlexp export RUN_OR_POLICY [key=value ...]

Writes a run's final policy, a policy file or a checkpoint's policy in a form that needs no rlexp.

  format=onnx   raw observations in, the environment's own deterministic actions out, for any batch size
  format=sb3    a Stable-Baselines3 zip, and FILE.vecnormalize.pkl if the policy normalises observations
  out=FILE      by default beside the policy; .onnx or .zip gives the format. No file is overwritten
  trust=true    allow the code from outside rlexp that the policy file names
"""


def main(arguments: list[str]) -> int:
    location, words, _ = location_and_keys("export", arguments)
    keys = read_keys("export", words, {"format": None, "out": None, "trust": False})
    from rlexp.commands.export import export

    print(export(location, **keys)[1])
    return 0
