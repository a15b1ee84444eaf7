"""From `algo.intrinsic_reward` to a learner that has one."""

from collections.abc import Callable
from functools import partial

from rlexp.agents import Agent, OffPolicyAgent, OnPolicyAgent
from rlexp.agents.hierarchical import HierarchicalAgent
from rlexp.config.construct import Keys
from rlexp.config.library import Config
from rlexp.core.errors import RequestError
from rlexp.learners import IntrinsicReward, Learner
from rlexp.learners.intrinsic import BonusSettings, motivated

_KEY = "intrinsic_reward"


def with_intrinsic_reward(
    config: Config, algo: Keys, make_learner: Callable[..., Learner], agent_type: type[Agent]
) -> Callable[..., Learner]:
    """A key that is not under it, such as `gamma` or `net_arch`, is taken from `algo`."""
    if _KEY not in config["algo"] or (values := algo.take(_KEY)) is None:
        return make_learner
    if not issubclass(agent_type, OnPolicyAgent | OffPolicyAgent) or issubclass(agent_type, HierarchicalAgent):
        raise RequestError(
            f"algo={config['algo']['name']} does not learn from the task's reward, so it takes no algo.{_KEY}. "
            "Leave that out."
        )
    keys = Keys(config, f"algo.{_KEY}", values, algo)
    kind = keys.target(base=IntrinsicReward)
    settings = BonusSettings(**keys.arguments(BonusSettings))
    make_reward = partial(kind, **keys.arguments(kind, given=1))
    keys.finish()
    return partial(motivated, make_learner, make_reward, settings)
