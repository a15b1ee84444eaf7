"""A policy complete in itself: weights, normalisation, spaces, and how to build it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch

from rlexp.agents.policy import Policy
from rlexp.agents.subgoals import HierarchicalPolicy
from rlexp.core import live
from rlexp.core.archive import DamagedFileError, archive_kind, read_archive, write_archive
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.imports import Blueprint, locate
from rlexp.core.normalizer import ObservationNormalizer
from rlexp.core.state import Tree
from rlexp.core.streams import GLOBAL_GENERATORS
from rlexp.engines import Engine
from rlexp.learners import Learner, Network
from rlexp.learners.weights import Weights, load_parts, save_parts
from rlexp.nets import Architecture, PolicyNetwork
from rlexp.nets.hierarchy import Hierarchy
from rlexp.run.checkpoints import read_checkpoint
from rlexp.run.folder import FINAL_POLICY, find_run

FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class PolicyFile:
    spaces: Spaces
    blueprint: Blueprint  # of the network that acts
    acts_with: str  # its name in `networks`
    networks: Weights  # every trained network, so that training can start from the file
    normalization: Tree | None
    about: Tree  # `algo` and `env` as configured, `steps`, `reward_scale`, and `eval_return` if it was just scored

    @classmethod
    def of(cls, learner: Learner, policy: Policy, about: Tree) -> Self:
        """The arrays are views of the live weights."""
        return cls(
            spaces=policy.spaces,
            blueprint=policy.network.module.blueprint,
            acts_with=learner.acts_with,
            networks=save_parts(learner.networks, policy.state),
            normalization=None if policy.normalizer is None else policy.normalizer.state_dict(),
            about=about,
        )

    def to_tree(self) -> Tree:
        return vars(self) | {"spaces": self.spaces.describe()}

    def write(self, path: Path) -> None:
        write_archive(path, "policy", FORMAT, self.to_tree())

    @classmethod
    def read(cls, location: str | Path) -> Self:
        """From a policy file, a checkpoint, or a run's folder (its final policy)."""
        path = locate_policy(location)
        try:
            in_checkpoint = archive_kind(path) == "checkpoint"
            tree = read_checkpoint(path)["policy"] if in_checkpoint else read_archive(path, "policy", FORMAT)
            return cls(**tree | {"spaces": Spaces.from_description(tree["spaces"])})
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise DamagedFileError(path, repr(error)) from error

    @property
    def is_hierarchical(self) -> bool:
        return self.blueprint.get("_target_") == f"{Hierarchy.__module__}.{Hierarchy.__name__}"

    def outside_code(self) -> list[str]:
        """What building the network would import from outside rlexp."""
        target, *names = named_code(self.blueprint)
        activation = str(self.blueprint["architecture"]["activation"])
        names += [activation] if "." in activation else []
        names = names if target.startswith("rlexp.nets.") else [target, *names]
        return [name for name in names if name not in live.given()]

    @property
    def needs_its_learner(self) -> bool:
        """Whether only the learner that was passed in from Python knows the class of the network that acts."""
        target = str(self.blueprint["_target_"])
        return target.startswith("__main__.") or "<locals>" in target

    def build(self, trust: bool = False, engine: Engine | None = None) -> Policy:
        try:
            return self._build(trust, engine or Engine("auto", torch.device("cpu")))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            if trust:  # it may come from the user's own code, which keeps its traceback
                raise
            raise RequestError(
                f"This policy describes a network that rlexp cannot build ({error!r}). "
                "Restore the file from a copy, or upgrade rlexp if a newer one wrote it."
            ) from error

    def _build(self, trust: bool, engine: Engine) -> Policy:
        is_unknown = self.needs_its_learner and self.blueprint["_target_"] not in live.given()
        live.require([self.blueprint, self.about["algo"]["_target_"] if is_unknown else None])
        if (names := self.outside_code()) and not trust:
            raise RequestError(
                f"This policy needs code from outside rlexp: {', '.join(names)}. Importing it runs it, "
                "so pass trust=true (trust=True in Python) if you know where the policy came from."
            )
        arguments = dict(self.blueprint)
        kind, architecture = locate(arguments.pop("_target_")), Architecture(**arguments.pop("architecture"))
        if not (isinstance(kind, type) and issubclass(kind, PolicyNetwork)):
            raise RequestError(f"This policy names {self.blueprint['_target_']}, which is not a PolicyNetwork.")
        with GLOBAL_GENERATORS.seeded(0):  # loading a policy should not move the caller's generators
            network = Network(kind(self.spaces, architecture, **arguments))
        network.name = self.acts_with
        state = {name: value.to(engine.device) for name, value in network.initial_state().items()}
        network.module.to(engine.device)
        load_parts({network.name: network}, state, self.networks)
        normalizer = None
        if self.normalization is not None:
            normalizer = ObservationNormalizer(self.spaces.observation)
            normalizer.load_state_dict(self.normalization)
        policy_type = HierarchicalPolicy if isinstance(network.module, Hierarchy) else Policy
        network.show(state)
        return policy_type(network, state, engine, self.spaces, normalizer)


def named_code(node: Any) -> Iterator[str]:
    """Every `_target_` in nested settings."""
    if isinstance(node, dict):
        yield from [str(node["_target_"])] if "_target_" in node else []
        node = list(node.values())
    for item in node if isinstance(node, list) else ():
        yield from named_code(item)


def locate_policy(location: str | Path) -> Path:
    if Path(location).expanduser().is_file():
        return Path(location).expanduser()
    folder = find_run(location, also=FINAL_POLICY)
    if not (folder / FINAL_POLICY).exists():
        raise RequestError(
            f"{folder} has no {FINAL_POLICY} yet. Name its best.safetensors or a file in its checkpoints folder."
        )
    return folder / FINAL_POLICY
