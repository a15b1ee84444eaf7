"""`rlexp report`."""

from rlexp.cli.arguments import Parser, places_and_keys, read_keys
from rlexp.core.errors import RequestError

USAGE = """\
rlexp report FOLDER [FOLDER ...] [key=value ...]

Compares the runs found in the folders, at any depth. Runs that differ only in their seed form a group.
Prints a table, and writes report.html, report.csv, report.tex, curves.csv and report_figures/ in the first folder.

  group_by=KEY        or 'group_by=[algo,learning_rate]'; by default, the settings that differ
  metric=NAME         the score: a column of progress.csv (its last value) or a field of summary.json;
                      by default the test return
  curve=NAME          the column drawn as the learning curve; by default it follows the metric
  better=higher       or lower
  threshold=475       adds steps and seconds to reach it; or 'threshold={CartPole:475,Acrobot:-100}'
  reference=FILE.yaml the scores that count as 0 and 1 when environments are pooled;
                      or 'reference={CartPole:[22,500],Acrobot:[-500,-80]}'
  labels=FILE.yaml    your names for groups and environments; or 'labels={ppo:PPO, dqn gamma=0.9:My DQN}'
  title=TEXT          of the page, the figures and the LaTeX tables
  smooth=0.6          smooths the curves, by TensorBoard's weight or by a number of points
  out=FOLDER          or out=NAME.html

FOLDER may be `latest`: the last run started from here, with the rest of its sweep. It may also hold the logs of
Stable-Baselines3, its Zoo or TensorBoard, or be a CSV file with the columns method, environment, seed, step and return.
"""


def main(arguments: list[str]) -> int:
    parsed = Parser().parse_intermixed_args(arguments)
    folders, words = places_and_keys(parsed.words)
    if not folders:
        raise RequestError("Name a folder of runs, as in `rlexp report outputs`. `rlexp report --help` shows how.")
    from rlexp.commands.report import KEYS, report, unquoted
    from rlexp.study.report.tables import terminal_text
    from rlexp.study.report.wording import printable

    # Names and titles are free text, in which a comma or a bracket is no syntax.
    texts = {key: value for key, _, value in (word.partition("=") for word in words) if key in ("labels", "title")}
    keys = read_keys("report", [word for word in words if word.partition("=")[0] not in texts], KEYS)
    keys |= {key: text if text.startswith("{") else unquoted(text) for key, text in texts.items() if text != "null"}
    made = report(folders, keys, parsed.config_dirs)
    print(terminal_text(made.comparison, made.warnings), flush=True)
    made.write()
    place = made.destination
    others = ", ".join(path.name for path in (place.table, place.latex, place.curves))
    print("\n" + printable(f"Wrote {place.page}, with {others} and {place.figures.name}/"))
    return 0
