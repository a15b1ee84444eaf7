"""`rlexp collect`."""

from rlexp.cli.arguments import location_and_keys

USAGE = """\
rlexp collect RUN_OR_POLICY out=FOLDER [key=value ...]

Records a policy's episodes as a Minari data set, which dataset=FOLDER reads.

  episodes=50         seed=0        deterministic=true
  random_episodes=0   how many of the episodes take uniformly random actions instead
  env=NAME            another environment with the same spaces; also env.kwargs.KEY=, env.wrappers=
  max_episode_steps=  where to cut an episode
  trust=true          allow the code from outside rlexp that the policy file names
"""


def main(arguments: list[str]) -> int:
    location, words, config_dirs = location_and_keys("collect", arguments, "a run's folder, a policy file, or `latest`")
    from rlexp.config.collecting import collect

    collect(location, words, config_dirs)
    return 0
