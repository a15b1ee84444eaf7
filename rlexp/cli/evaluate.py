"""`rlexp eval`."""

import shlex
from collections import defaultdict
from typing import TYPE_CHECKING

from rlexp.cli.arguments import Parser, places_and_keys
from rlexp.cli.tables import table
from rlexp.core.errors import RequestError, RunError

if TYPE_CHECKING:
    from rlexp.commands.evaluate_sweep import Evaluations

USAGE = """\
rlexp eval RUN_OR_POLICY [key=value ...]
rlexp eval SWEEP [RUN ...] [key=value,value ...] [jobs=2] [out=FOLDER]

Scores a run's final policy, a policy file or a checkpoint, in the environment that it was evaluated in.

  episodes=100        seed=0        deterministic=true        n_envs=auto
  policy=final        or best, of timed evaluation
  test=false          true plays the final test's episodes; by default they are timed evaluation's
  env=NAME            another environment with the same spaces; also env.kwargs.KEY=, env.wrappers=
  max_episode_steps=  where to cut an episode
  render=true         show it in a window
  video=true          record the first episode in videos/, or video=FILE.mp4
  out=FILE.json       also write the scores and each episode's return
  trust=true          allow the code from outside rlexp that the policy file names

With several runs, or lists of values such as env.kwargs.g=2,5,10, it plays each policy on each variant. `out` is then
a folder, which `rlexp report` reads. The episodes of seed=0,1,2 are scored together.
"""


def main(arguments: list[str]) -> int:
    parser = Parser()
    parser.add_argument("--multirun", "-m", action="store_true")
    flags = parser.parse_intermixed_args(arguments)
    places, words = places_and_keys(flags.words)
    if not places:
        raise RequestError("Name a run's folder, a sweep, a policy file or `latest`. `rlexp eval --help` shows how.")
    from rlexp.commands.evaluate import evaluate
    from rlexp.commands.evaluate_sweep import asks_for_many, evaluate_sweep
    from rlexp.config.library import Library
    from rlexp.config.request import Request

    request = Request(Library.of(flags.config_dirs), words, None, shlex.join(["rlexp", "eval", *arguments]))
    if flags.multirun or asks_for_many(places, request):
        return _show_many(evaluate_sweep(places, request))
    done = evaluate(places[0], words, flags.config_dirs)
    path, steps, options, scores, video = done.policy, done.steps, done.options, done.scores, done.video
    trained = f" (step {steps:,})" if isinstance(steps, int) else ""
    count = f"{options.episodes} episode{'s' * (options.episodes > 1)}"
    print(f"{path}{trained} on {options.env.id}, {count}, seed {options.seed}")
    for name, value in scores.items():
        print(f"  {name:<15} {value:.10g}")
    if video is not None:
        if not video.exists():
            raise RunError(f"The video {video} could not be written. Name another place with video=FILE.mp4.")
        print(f"Video: {video}")
    return 0


def _show_many(done: "Evaluations") -> int:
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for match in done.matches:
        score = "failed" if match.mean_reward is None else f"{match.mean_reward:,.1f}"
        rows[str(match.source)][" ".join(match.variant).replace("env.kwargs.", "") or "mean return"] = score
    lines = [{"run": run} | scores for run, scores in rows.items()]
    print("", *table(lines, right=list(lines[0])[1:]), sep="\n")
    if done.failed:
        print(f"{len(done.failed)} of {len(done.matches)} failed. The same command tries them again.")
    print(f"To compare them: rlexp report {shlex.quote(str(done.folder))}")
    return int(bool(done.failed))
