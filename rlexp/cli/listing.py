"""`rlexp list`."""

from rlexp.cli.arguments import Parser
from rlexp.config.library import Library
from rlexp.config.presets import ATARI, all_presets
from rlexp.core.errors import RequestError, suggest

USAGE = """\
rlexp list [algos|envs|buffers|loggers|presets|experiments|parts] [--config-dir DIR]

Shows what there is, a line each, your own config folder's included.
"""

_KINDS = ("algos", "envs", "buffers", "loggers", "presets", "experiments", "parts")


def main(arguments: list[str]) -> int:
    flags = Parser().parse_intermixed_args(arguments)
    library = Library.of(flags.config_dirs)
    kinds = [word if word in _KINDS else f"{word}s" for word in flags.words] or list(_KINDS)
    for word, kind in zip(flags.words, kinds, strict=False):
        if kind not in _KINDS:
            raise RequestError(f"Cannot list {word}.{suggest(word, _KINDS)} The choices are: {', '.join(_KINDS)}.")
    for kind in kinds:
        lines = _lines(library, kind)
        width, indent = max((len(name) for name, _ in lines), default=0), "  " * (len(kinds) > 1)
        if len(kinds) > 1:
            print(f"{kind}:")
        for name, about in lines:
            print(f"{indent}{name:<{width}}  {about}".rstrip())
    return 0


def _lines(library: Library, kind: str) -> list[tuple[str, str]]:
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
    if kind == "envs":
        ids = [library.load(f"env/{name}").get("id", "") for name, _ in lines]
        return [(name, f"{env_id:<25} {about}") for (name, about), env_id in zip(lines, ids, strict=True)]
    return lines
