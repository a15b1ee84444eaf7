"""Writing exported policies, and saying how to use them."""

from collections.abc import Mapping
from pathlib import Path

from rlexp.core.errors import RequestError, RunError
from rlexp.core.files import replacing
from rlexp.run.folder import require_new_file
from rlexp.run.policy_file import PolicyFile


def export_onnx(saved: PolicyFile, out: Path, trust: bool) -> str:
    from rlexp.interop.onnx_export import signature, to_onnx

    _require_no_memory(saved, "onnx")
    content = to_onnx(saved, trust)
    _write_new({out: content})
    return "\n".join([f"Wrote {out}", *signature(content)])


def export_sb3(saved: PolicyFile, out: Path, trust: bool) -> str:
    from rlexp.interop.sb3_export import to_sb3

    _require_no_memory(saved, "sb3")
    exported = to_sb3(saved, trust)
    contents, lines = {out: exported.model}, [f"Wrote {out}. Load it with {exported.class_name}.load({str(out)!r})"]
    lines += exported.stacking
    if exported.statistics is not None:
        companion = out.parent / f"{out.stem}.vecnormalize.pkl"
        contents[companion] = exported.statistics
        lines.append(f"It needs normalised observations: env = VecNormalize.load({str(companion)!r}, env)")
    if exported.left_out:
        lines.append(f"It acts the same, but would train on without {'; '.join(exported.left_out)}.")
    _write_new(contents)
    return "\n".join(lines)


def _require_no_memory(saved: PolicyFile, form: str) -> None:
    if saved.is_hierarchical:
        raise RequestError(
            f"format={form} maps one observation to one action, and algo={saved.about['algo']['name']} holds its "
            "subgoals from step to step. Use rlexp.load_policy or `rlexp eval`."
        )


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
