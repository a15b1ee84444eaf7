"""`rlexp eval`."""

from rlexp.cli.arguments import location_and_keys

USAGE = """\
rlexp eval RUN_OR_POLICY [key=value ...]

Scores a run's final policy, a policy file or a checkpoint, in the environment that it was evaluated in.

  episodes=100        seed=0        deterministic=true        n_envs=1
  test=false          true plays the final test's episodes; by default they are timed evaluation's
  env=NAME            another environment with the same spaces; also env.kwargs.KEY=, env.wrappers=
  max_episode_steps=  where to cut an episode
  render=true         show it in a window
  video=true          record the first episode in videos/, or video=FILE.mp4
  out=FILE.json       also write the scores and each episode's return
  trust=true          allow the code from outside rlexp that the policy file names
"""


def main(arguments: list[str]) -> int:
    location, words, config_dirs = location_and_keys("eval", arguments, "a run's folder, a policy file, or `latest`")
    from rlexp.config.scoring import score

    score(location, words, config_dirs)
    return 0
