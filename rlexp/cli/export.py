"""`rlexp export`."""

from pathlib import Path

from rlexp.cli.arguments import location_and_keys, read_keys
from rlexp.core.errors import RequestError

USAGE = """\
rlexp export RUN_OR_POLICY [key=value ...]

Writes a run's final policy, a policy file or a checkpoint's policy in a form that needs no rlexp.

  format=onnx   raw observations in, the environment's own deterministic actions out, for any batch size
  format=sb3    a Stable-Baselines3 zip, and FILE.vecnormalize.pkl if the policy normalises observations
  out=FILE      by default beside the policy; .onnx or .zip gives the format. No file is overwritten
  trust=true    allow the code from outside rlexp that the policy file names
"""

_SUFFIXES = {"onnx": ".onnx", "sb3": ".zip"}


def main(arguments: list[str]) -> int:
    location, words, _ = location_and_keys("export", arguments, "a run's folder, a policy file, or `latest`")
    keys = read_keys("export", words, {"format": None, "out": None, "trust": False})
    out = None if keys["out"] is None else Path(str(keys["out"])).expanduser()
    implied = next((name for name, suffix in _SUFFIXES.items() if out and out.suffix.lower() == suffix), None)
    chosen = str(keys["format"] or implied or "onnx")
    if chosen not in _SUFFIXES:
        raise RequestError(f"format must be one of {', '.join(_SUFFIXES)}, not {chosen!r}.")
    if implied not in (None, chosen):
        raise RequestError(f"out={out} would not be what its name says. For format={chosen}, use {_SUFFIXES[chosen]}.")
    if not isinstance(keys["trust"], bool):
        raise RequestError(f"trust must be true or false, not {keys['trust']!r}.")
    from rlexp.interop.exporting import export_onnx, export_sb3
    from rlexp.run.policy_file import PolicyFile, locate_policy

    source = locate_policy(location)
    export = export_onnx if chosen == "onnx" else export_sb3
    print(export(PolicyFile.read(source), out or source.with_suffix(_SUFFIXES[chosen]), keys["trust"]))
    return 0
