"""`rlexp report`."""

import os

from rlexp.cli.arguments import Parser, read_keys
from rlexp.core.errors import RequestError

USAGE = """\
rlexp report FOLDER [FOLDER ...] [key=value ...]

Compares the runs found in the folders, at any depth. Runs that differ only in their seed form a group.
Prints a table, and writes report.html, report.csv and report_figures/ in the first folder.

  group_by=KEY        or 'group_by=[algo,learning_rate]'; by default, the settings that differ
  metric=NAME         the score: a column of progress.csv (its last value) or a field of summary.json;
                      by default the test return
  curve=NAME          the column drawn as the learning curve; by default it follows the metric
  better=higher       or lower
  threshold=475       adds steps and seconds to reach it; or 'threshold={CartPole:475,Acrobot:-100}'
  reference=FILE.yaml the scores that count as 0 and 1 when environments are pooled;
                      or 'reference={CartPole:[22,500],Acrobot:[-500,-80]}'
  out=FOLDER          or out=NAME.html

FOLDER may be `latest`: the last run started from here, with the rest of its sweep.
"""


def main(arguments: list[str]) -> int:
    parsed = Parser().parse_intermixed_args(arguments)
    words = [word for word in parsed.words if "=" in word and not os.path.isdir(word)]
    if not (folders := [word for word in parsed.words if word not in words]):
        raise RequestError("Name a folder of runs, as in `rlexp report outputs`. `rlexp report --help` shows how.")
    from rlexp.commands.report import KEYS, report
    from rlexp.study.report.tables import terminal_text
    from rlexp.study.report.wording import printable

    made = report(folders, read_keys("report", words, KEYS), parsed.config_dirs)
    print(terminal_text(made.comparison, made.warnings), flush=True)
    made.write()
    place = made.destination
    print("\n" + printable(f"Wrote {place.page}, with {place.table.name} and {place.figures.name}/"))
    return 0
