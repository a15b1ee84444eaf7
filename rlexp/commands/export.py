"""Writing exported policies, and saying how to use them."""

from collections.abc import Mapping
from pathlib import Path

from rlexp.commands.load_policy import acting_class
from rlexp.core import live
from rlexp.core.errors import RequestError, RunError
from rlexp.core.files import replacing
from rlexp.run.folder import require_new_file
from rlexp.run.policy_file import PolicyFile, locate_policy

_SUFFIXES = {"onnx": ".onnx", "sb3": ".zip"}


def export(location: str, format: object = None, out: object = None, trust: object = False) -> tuple[Path, str]:
    """Returns what was written, and how to use it."""
    path = None if out is None else Path(str(out)).expanduser()
    implied = next((name for name, suffix in _SUFFIXES.items() if path and path.suffix.lower() == suffix), None)
    chosen = str(format or implied or "onnx")
    if chosen not in _SUFFIXES:
        raise RequestError(f"format must be one of {', '.join(_SUFFIXES)}, not {chosen!r}.")
    if implied not in (None, chosen):
        raise RequestError(f"out={path} would not be what its name says. For format={chosen}, use {_SUFFIXES[chosen]}.")
    if not isinstance(trust, bool):
        raise RequestError(f"trust must be true or false, not {trust!r}.")
    saved = PolicyFile.read(source := locate_policy(location))
    if saved.is_hierarchical:
        raise RequestError(
            f"format={chosen} maps one observation to one action, and algo={saved.about['algo']['name']} holds its "
            "subgoals from step to step. Use rlexp.load_policy or `rlexp eval`."
        )
    path = path or source.with_suffix(_SUFFIXES[chosen])
    with live.using(acting_class(saved, trust)):
        return path, (_as_onnx if chosen == "onnx" else _as_sb3)(saved, path, trust)


def _as_onnx(saved: PolicyFile, out: Path, trust: bool) -> str:
    from rlexp.interop.onnx_export import signature, to_onnx

    content = to_onnx(saved, trust)
    _write_new({out: content})
    return "\n".join([f"Wrote {out}", *signature(content)])


def _as_sb3(saved: PolicyFile, out: Path, trust: bool) -> str:
    from rlexp.interop.sb3.exporting import to_sb3

    exported = to_sb3(saved, trust)
    contents, lines = {out: exported.model}, [f"Wrote {out}. Load it with {exported.class_name}.load({str(out)!r})"]
    lines += [*exported.predicting, *exported.stacking]
    if exported.statistics is not None:
        companion = out.parent / f"{out.stem}.vecnormalize.pkl"
        contents[companion] = exported.statistics
        lines.append(f"It needs normalised observations: env = VecNormalize.load({str(companion)!r}, env)")
    if exported.left_out:
        lines.append(f"It acts the same, but would train on without {'; '.join(exported.left_out)}.")
    _write_new(contents)
    return "\n".join(lines)


def _write_new(contents: Mapping[Path, bytes]) -> None:
    """All of them, or none."""
    written: list[Path] = []
    for path in contents:
        require_new_file(path)
    for path, content in contents.items():
        try:
            with replacing(path) as partial:
                partial.write_bytes(content)
        except OSError as error:
            for earlier in written:
                earlier.unlink()
            raise RunError(f"Cannot write {path}: {error.strerror}. Make room, or choose another out.") from error
        written.append(path)
