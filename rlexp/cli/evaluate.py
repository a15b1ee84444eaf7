"""`rlexp eval`."""

from rlexp.cli.arguments import location_and_keys
from rlexp.core.errors import RunError

USAGE = """\
rlexp eval RUN_OR_POLICY [key=value ...]

Scores a run's final policy, a policy file or a checkpoint, in the environment that it was evaluated in.

  episodes=100        seed=0        deterministic=true        n_envs=auto
  test=false          true plays the final test's episodes; by default they are timed evaluation's
  env=NAME            another environment with the same spaces; also env.kwargs.KEY=, env.wrappers=
  max_episode_steps=  where to cut an episode
  render=true         show it in a window
  video=true          record the first episode in videos/, or video=FILE.mp4
  out=FILE.json       also write the scores and each episode's return
  trust=true          allow the code from outside rlexp that the policy file names
"""


def main(arguments: list[str]) -> int:
    location, words, config_dirs = location_and_keys("eval", arguments)
    from rlexp.commands.evaluate import evaluate

    done = evaluate(location, words, config_dirs)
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
