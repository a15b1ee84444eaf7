"""What there is to choose from."""

from rlexp.config import auto
from rlexp.config.library import Library
from rlexp.config.presets import ATARI, all_presets

KINDS = ("algos", "envs", "buffers", "loggers", "presets", "experiments", "parts")


def choices(library: Library, kind: str) -> list[tuple[str, str]]:
    """Each as it is typed, with a few words about it."""
    if kind == "presets":
        return [
            (f"preset={name} algo={algo} env={'Pong' if env == ATARI else env}", "and any Atari game" * (env == ATARI))
            for name, algo, env in all_presets(library)
        ]
    if kind == "parts":
        groups = [*(f"algo/{part}" for part in library.subgroups("algo")), "hydra/launcher"]
        return [
            (f"{group}={name}", library.description(f"{group}/{name}"))
            for group in groups
            for name in library.options(group)
        ]
    group = kind.removesuffix("s")
    lines = [(name, library.description(f"{group}/{name}")) for name in library.options(group)]
    if kind == "algos" and auto.is_meant(library, auto.AUTO):
        return [(auto.AUTO, auto.ABOUT), *lines]
    if kind == "envs":
        ids = [library.load(f"env/{name}").get("id", "") for name, _ in lines]
        return [(name, f"{env_id:<25} {about}") for (name, about), env_id in zip(lines, ids, strict=True)]
    return lines
