"""`rlexp diff`."""

from rlexp.cli.arguments import Parser
from rlexp.core.errors import RequestError

USAGE = """\
rlexp diff RUN RUN

Shows what differs between two runs: their settings, the lines of your own modules that they imported, and their
package versions, git commit and device. RUN is a run's folder, or `latest`.
"""


def main(arguments: list[str]) -> int:
    words = Parser().parse_intermixed_args(arguments).words
    if len(words) != 2:
        raise RequestError("Name two runs, as in `rlexp diff study/seed-0 latest`.")
    from rlexp.commands.diff import diff

    print(diff(*words))
    return 0
