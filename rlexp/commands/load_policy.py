"""Loading a policy to play with and look into."""

from functools import cache, partial
from pathlib import Path

from rlexp.agents.policy import Origin, Policy
from rlexp.config.construct import Keys
from rlexp.core import live
from rlexp.core.errors import RequestError
from rlexp.core.imports import locate
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.learners import Learner, Network, State
from rlexp.learners.weights import load_parts
from rlexp.run.policy_file import PolicyFile, locate_policy, named_code


def load_policy(location: str | Path, trust: bool) -> Policy:
    return policy_from(PolicyFile.read(path := locate_policy(location)), path, trust)


def policy_from(saved: PolicyFile, path: Path, trust: bool) -> Policy:
    with live.using(acting_class(saved, trust)):
        policy = saved.build(trust)
        networks = cache(partial(_other_networks, saved, trust, live.given()))
        policy.origin = Origin(path, lambda: saved.about, networks, live.given())
    return policy


def acting_class(saved: PolicyFile, trust: bool) -> live.Objects:
    """A learner that was passed in from Python brings the class of its network, and vouches for it."""
    name = str(saved.blueprint.get("_target_"))
    if not live.given() or name.startswith("rlexp.nets.") or saved.about["algo"]["_target_"] not in live.given():
        return {}
    return {name: type(_learner(saved, trust).networks[saved.acts_with].module)}


def _other_networks(saved: PolicyFile, trust: bool, objects: live.Objects) -> tuple[dict[str, Network], State]:
    """The file holds a critic's weights but not its class, which only building the learner again can tell."""
    if set(saved.networks) == {saved.acts_with}:
        return {}, {}
    with live.using(objects):
        built = _learner(saved, trust).networks
    networks = {name: built[name] for name in saved.networks if name in built and name != saved.acts_with}
    state = {key: value for network in networks.values() for key, value in network.initial_state().items()}
    load_parts(networks, state, saved.networks)
    return networks, state


def _learner(saved: PolicyFile, trust: bool) -> Learner:
    algo = saved.about["algo"]
    live.require(algo)
    names = [*named_code(algo), *([str(algo["activation"])] if "." in str(algo.get("activation")) else [])]
    if not trust and (outside := [name for name in names if name not in live.given() and not _is_a_learners(name)]):
        raise RequestError(
            f"This policy's learner needs code from outside rlexp: {', '.join(outside)}. Importing it runs it, so "
            "load the policy with trust=True if you know where it came from."
        )
    keys = Keys({"algo": algo}, "algo", algo)
    kind = keys.target(base=Learner)
    with GLOBAL_GENERATORS.seeded(0):
        learner: Learner = kind(saved.spaces, **keys.arguments(kind, given=1))
    return learner


def _is_a_learners(name: str) -> bool:
    """One of our own classes, and not something else that their modules import."""
    ours = "rlexp.learners."
    return name.startswith(ours) and isinstance(found := locate(name), type) and found.__module__.startswith(ours)
