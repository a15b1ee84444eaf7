"""A trained agent's networks as one `nn.Module` on raw observations, through which gradients flow."""

import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rlexp.agents.raw_batches import UnfitValueError, part_at
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.core.masks import MASK
from rlexp.core.normalizer import ObservationNormalizer, standardise
from rlexp.core.tree import Tree
from rlexp.nets.critics import ValueNetwork
from rlexp.nets.hierarchy import Hierarchy
from rlexp.nets.history import Observations, Recall
from rlexp.nets.masking import masked
from rlexp.nets.memory import memory_widths
from rlexp.nets.q_network import QTable
from rlexp.nets.stochastic import ActorCritic

Columns = list[Tensor]
"""Each field's own columns of a batch of rows, and then any mask's."""

_JUDGES = ("value", "critic")
"""The names under which a learner keeps the networks that give values."""


class PolicyModule(nn.Module):
    """Observations are a batch: a tensor, or a dictionary or tuple of tensors, with the environment's own values.

    A memory reads the batch as one episode from its first step, which the caller confirms with `episode`.
    Values are in the units of the environment's rewards, however those were scaled for learning.
    """

    def __init__(
        self,
        network: nn.Module,
        other_network: Callable[[str], nn.Module | None],
        spaces: Spaces,
        normalizer: ObservationNormalizer | None,
        about: Callable[[], Tree],
    ) -> None:
        """`other_network` gives the learner's network of that name, if it has one. `about` is as in a file."""
        super().__init__()
        self.network: Any = network
        self._other, self._spaces, self._normalizer, self._about = other_network, spaces, normalizer, about
        self.eval()

    def __getstate__(self) -> dict[str, Any]:
        """A copy takes its critics along, which are otherwise built at their first use."""
        others = {name: self._other(name) for name in _JUDGES}
        return vars(self) | {"_other": partial(dict.get, others), "_about": partial(dict, self._about())}

    def forward(self, obs: Any, action_mask: Any = None, *, episode: bool = False) -> Tensor:
        """What the deterministic action follows from: Q-values, log-probabilities, or the continuous action itself."""
        return self._over(self._scores, self._columns(obs, action_mask), episode)

    def value(self, obs: Any, *, episode: bool = False) -> Tensor:
        """(B,)"""
        return self.value_of(self._columns(obs), episode)

    def q_values(self, obs: Any, action: Tensor | None = None, *, episode: bool = False) -> Tensor:
        """`action` is (B, its width): in the environment's units, or if discrete counted from 0."""
        return self.q_values_of(self._columns(obs), action, episode)

    def probabilities(self, obs: Any, action_mask: Any = None, *, episode: bool = False) -> Tensor:
        """(B, Σ choices)"""
        return self.probabilities_of(self._columns(obs, action_mask), episode)

    # The same on normalised rows

    def value_of(self, columns: Columns, episode: bool) -> Tensor:
        self._refuse_a_hierarchy("value")
        return self._in_reward_units(self._learned_value(columns, episode))

    def _learned_value(self, columns: Columns, episode: bool) -> Tensor:
        others = (self._other(name) for name in _JUDGES if not isinstance(self.network, ActorCritic))
        if critic := next((other for other in others if isinstance(other, ValueNetwork)), None):
            return self._over(critic, columns, episode)
        if hasattr(self.network, "distribution_and_value"):
            return self._over(lambda obs: self.network.distribution_and_value(obs)[1], columns, episode)
        if self._acting_q() is not None:
            raise self._lacks("state values", "The greedy action's is q_values(obs).max(-1).")
        has_critics = self._other("critic") is not None
        raise self._lacks("state values", "Its critics give q_values(obs, action)." if has_critics else "It only acts.")

    def q_values_of(self, columns: Columns, action: Tensor | None, episode: bool) -> Tensor:
        self._refuse_a_hierarchy("q_values")
        return self._in_reward_units(self._learned_q(columns, action, episode))

    def _learned_q(self, columns: Columns, action: Tensor | None, episode: bool) -> Tensor:
        codec, of_each_action = self._spaces.action, self._acting_q()
        if of_each_action is None:
            critics = self._other("critic")
            if critics is None or isinstance(critics, ValueNetwork):
                has_values = critics is not None or hasattr(self.network, "distribution_and_value")
                raise self._lacks("Q-values", "It has value(obs)." if has_values else "It only acts.")
            if codec.continuous:
                return self._of_actions(critics, columns, action, episode)

            def of_each_action(obs: Observations) -> Tensor:
                return self._of_each_critic(critics, obs)

        values = self._over(of_each_action, columns, episode)
        if action is None:
            return values
        taken = torch.as_tensor(action, device=values.device).long().reshape(len(values), *[1] * (values.ndim - 1))
        return values.take_along_dim(taken, -1).squeeze(-1)

    def probabilities_of(self, columns: Columns, episode: bool) -> Tensor:
        if self._spaces.action.continuous:
            raise self._lacks("probabilities for continuous actions", "Sample with policy(obs, deterministic=False).")
        if not hasattr(self.network, "distribution"):
            raise self._lacks("probabilities", "It takes the action that is highest in q_values(obs).")
        return self._over(self._scores, columns, episode).exp()

    def _of_actions(self, critics: nn.Module, columns: Columns, action: Tensor | None, episode: bool) -> Tensor:
        if action is None:
            raise RequestError("Continuous actions cannot be listed. Name one, as in q_values(obs, policy(obs)).")
        rows = torch.as_tensor(action).to(self._device, torch.float32).reshape(len(columns[0]), -1)
        if self.network.squashed:
            middle, half_range = self._action_range()
            rows = (rows - middle) / half_range.clamp_min(1e-30)
        return self._over(partial(self._of_each_critic, critics), columns, episode, rows)

    def _of_each_critic(self, critics: nn.Module, *inputs: Any) -> Tensor:
        """The axes of one tensor could be the batch's and the critics' in either order."""
        if isinstance(values := critics(*inputs), Tensor):
            remedy = f"Let {type(critics).__name__}.forward return a list, with a tensor for each critic."
            raise self._lacks("Q-values that rlexp can read", remedy)
        return torch.stack(list(values), 1)

    def _in_reward_units(self, values: Tensor) -> Tensor:
        about = self._about()
        if "reward_scale" not in about and about["env"].get("normalize_reward"):
            warnings.warn(
                "This policy learned from scaled rewards, and its file does not hold the scale. So its values are "
                "right only up to a positive factor.",
                stacklevel=1,
            )
        return values / float(about.get("reward_scale", 1.0))

    def _scores(self, obs: Observations) -> Tensor:
        self._refuse_a_hierarchy("single forward pass")
        if (q := self._acting_q()) is not None:
            return masked(self._in_reward_units(q(obs)), obs, self._spaces.observation)
        if hasattr(self.network, "distribution") and not self._spaces.action.continuous:
            return self.network.distribution(obs).snapshot()
        if not self.network.squashed:
            return self.network(obs)
        middle, half_range = self._action_range()
        return middle + half_range * self.network(obs)

    def _acting_q(self) -> Callable[[Any], Tensor] | None:
        """(B, actions), if the network that acts is a Q network."""
        network = self.network
        if self._spaces.action.continuous:
            return None
        if isinstance(network, QTable):
            return lambda obs: network.table[network.state_index(obs)]
        if hasattr(network, "outputs"):
            return lambda obs: network.values(network.outputs(obs))
        return getattr(network, "values", None)

    def _over(self, function: Callable[..., Tensor], columns: Columns, episode: bool, *others: Tensor) -> Tensor:
        """`others` have a row for each observation too."""
        if not memory_widths(self.network):
            return function(tuple(columns) if self._spaces.observation.has_image else torch.cat(columns, 1), *others)
        if not episode:
            raise RequestError(
                "This policy has a memory, so its values depend on earlier steps. Pass an episode's observations so "
                "far as one batch, with episode=True."
            )
        memories: Mapping[str, Tensor] = {}
        steps = []
        for step in range(len(columns[0])):
            recall = Recall(tuple(part[step : step + 1] for part in columns), memories)
            steps.append(function(recall, *(other[step : step + 1] for other in others)))
            memories = recall.after
        return torch.cat(steps)

    def _columns(self, obs: Any, action_mask: Any = None) -> Columns:
        codec, columns = self._spaces.observation, []
        kind = torch.int64 if codec.dtype == np.int64 else torch.float32
        for field in codec.fields:
            values = torch.as_tensor(part_at(obs, field.path)).to(self._device, kind)
            if not values.ndim or values.shape[1:] != field.space.shape:
                raise UnfitValueError(
                    f"The module takes a batch of {field.space}, and got the shape {tuple(values.shape)}. "
                    "For one observation, add an axis in front."
                )
            values = values.reshape(len(values), -1)
            if field.lowest is not None:
                values = values - torch.as_tensor(field.lowest).to(values)
            elif (moments := self._normalizer) is not None:
                statistics = moments.shift, moments.scale, moments.limit
                values = standardise(values, *(torch.as_tensor(row[field.columns]).to(values) for row in statistics))
            columns.append(values)
        if codec.mask is None:
            if action_mask is not None:
                raise RequestError("This module takes no action_mask, since it was trained without env.action_masks.")
            return columns
        mask = obs.get(MASK) if action_mask is None and isinstance(obs, Mapping) else action_mask
        allowed = torch.ones(1) if mask is None else torch.as_tensor(mask).reshape(len(columns[0]), -1)
        return [*columns, (allowed == 0).expand(len(columns[0]), codec.width - codec.seen_width).to(columns[0])]

    def columns_of(self, rows: np.ndarray) -> Columns:
        """From rows as the codec writes them."""
        codec = self._spaces.observation
        rows = rows if self._normalizer is None else self._normalizer(rows)
        parts = [rows[:, field.columns].copy() for field in codec.fields]
        if codec.has_image:
            parts = [x if f.kind == "image" else x.view(np.float32) for x, f in zip(parts, codec.fields, strict=True)]
        parts += [] if codec.mask is None else [rows[:, codec.mask]]
        return [torch.from_numpy(part).to(self._device) for part in parts]

    @property
    def _device(self) -> torch.device:
        return next(self.network.parameters()).device

    def _action_range(self) -> tuple[Tensor, Tensor]:
        codec = self._spaces.action
        return torch.tensor(codec.middle).to(self._device), torch.tensor(codec.half_range).to(self._device)

    def _refuse_a_hierarchy(self, what: str) -> None:
        if isinstance(self.network, Hierarchy):
            raise self._lacks(what, "Each of its levels works towards a subgoal. They are in module.network.levels.")

    def _lacks(self, what: str, remedy: str) -> RequestError:
        return RequestError(f"algo={self._about()['algo']['name']} has no {what}. {remedy}")
