"""`rlexp search`."""

from rlexp.cli.arguments import Parser

USAGE = """\
rlexp search algo=... env=... [key=value ...]

Searches for settings with Optuna, checks the winner on fresh seeds, and writes best.yaml in `out`.

  search.trials=40  search.seeds=3  search.confirm_seeds=5  jobs=2  out=FOLDER
  search.space=NAME     a file in conf/search/; by default the algorithm's; none starts empty
  search.storage=URL    any Optuna storage, to share one study between machines
  search.sampler=tpe    or random;  search.prune=false lets every trial finish

A key with one value is held there, and one with several is searched:

  steps=2e4  algo.batch_size=64,128  'algo.learning_rate=tag(log,interval(1e-5,1e-2))'

`rlexp resume FOLDER [search.trials=80]` continues a search.
"""


def main(arguments: list[str]) -> int:
    from rlexp.config import runs, searches

    flags = Parser().parse_intermixed_args(arguments)
    searches.search(runs.Request.of(["rlexp", "search"], flags.words, flags.config_dirs))
    return 0
