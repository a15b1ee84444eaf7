"""`rlexp list`."""

from rlexp.cli.arguments import Parser
from rlexp.commands.listing import KINDS, choices
from rlexp.config.library import Library
from rlexp.core.errors import RequestError, suggest

USAGE = """\
rlexp list [algos|envs|buffers|loggers|presets|experiments|parts] [--config-dir DIR]

Shows what there is to choose from, a line each, with your own config folder's. Without a kind, it shows them all.

  algos, envs, buffers, loggers   the choices for algo=, env=, buffer= and logger=
  presets                         the pairs of algorithm and environment that have settings of their own
  experiments                     the choices for experiment=
  parts                           the choices for DQN's parts, such as algo/head=, and for hydra/launcher=
"""


def main(arguments: list[str]) -> int:
    flags = Parser().parse_intermixed_args(arguments)
    library = Library.of(flags.config_dirs)
    kinds = [word if word in KINDS else f"{word}s" for word in flags.words] or list(KINDS)
    for word, kind in zip(flags.words, kinds, strict=False):
        if kind not in KINDS:
            raise RequestError(f"Cannot list {word}.{suggest(word, KINDS)} The choices are: {', '.join(KINDS)}.")
    for kind in kinds:
        lines = choices(library, kind)
        width, indent = max((len(name) for name, _ in lines), default=0), "  " * (len(kinds) > 1)
        if len(kinds) > 1:
            print(f"{kind}:")
        for name, about in lines:
            print(f"{indent}{name:<{width}}  {about}".rstrip())
    return 0
