"""`rlexp collect`."""

import shlex
from statistics import fmean, pstdev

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
    location, words, config_dirs = location_and_keys("collect", arguments)
    from rlexp.commands.collect import collect
    from rlexp.config.env_words import env_words
    from rlexp.config.overrides import written
    from rlexp.config.saved import escaped

    env, out, returns = collect(location, words, config_dirs)
    print(f"Recorded {len(returns):,} episodes of {env.id}, return {fmean(returns):,.1f} ± {pstdev(returns):,.1f}")
    cloning = ["rlexp", "algo=bc", *env_words(env, "bc"), f"dataset={written(escaped(str(out)))}"]
    print(f"To learn from them: {shlex.join(cloning)}")
    return 0
