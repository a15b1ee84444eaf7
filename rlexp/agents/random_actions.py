"""What an agent does to its policy's choice: noise on top of it, or a uniformly random action in its place."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from rlexp.agents.agent import Context
from rlexp.agents.collector import Exploration
from rlexp.agents.exploration import ActionNoise, EpsilonGreedy
from rlexp.core.errors import RequestError
from rlexp.engines import Tensors
from rlexp.envs.tensor_batch import OBS
from rlexp.nets.masking import best_of_each


class RandomActions:
    """`choose` does it on the host, and `added_to` the same inside a collector."""

    def __init__(
        self, context: Context, epsilon: EpsilonGreedy, noise: ActionNoise | None = None, until_step: int = 0
    ) -> None:
        """Before `until_step`, every action is random."""
        if context.spaces.action.continuous and epsilon != EpsilonGreedy():
            raise RequestError("algo.exploration_* are for discrete actions. Use algo.noise.type and algo.noise.std.")
        self._context, self._progress, self._noise, self._until_step = context, context.progress, noise, until_step
        self._epsilon = None if context.spaces.action.continuous else epsilon.schedule()
        self.greedy = np.zeros(context.n_envs, bool)  # whose latest action was the policy's

    def choose(self, obs: np.ndarray, policy: Callable[[], np.ndarray], rng: np.random.Generator) -> np.ndarray:
        """`policy` is called only if one of its actions is wanted."""
        spaces, n = self._context.spaces, len(obs)
        if self._progress.steps < self._until_step:
            self.greedy[:] = False
            return spaces.action.random_rows(n, rng, spaces.observation.forbidden(obs))
        if self._epsilon is None:
            self.greedy[:] = True
            return policy() if self._noise is None else self._noise.perturb(policy(), rng)
        self.greedy = rng.random(n) >= self._epsilon(self._progress.remaining)
        n_greedy = np.count_nonzero(self.greedy)
        if n_greedy == n:
            return policy()
        random = spaces.action.random_rows(n, rng, spaces.observation.forbidden(obs))
        return np.where(self.greedy[:, None], policy(), random) if n_greedy else random

    def added_to(self, own: Exploration) -> Exploration:
        noise, spaces = self._noise, self._context.spaces
        codec, choices = spaces.action, torch.tensor(spaces.action.choices).to(self._context.engine.device)

        def perturb(state: Tensors, chosen: Tensor, inputs: Tensors) -> Tensor:
            if noise is not None:
                moved = noise.moved(state["noise_offset"], torch.randn_like(chosen))
                state["noise_offset"] = torch.where(inputs["random_share"] < 1, moved, 0.0)  # it waits out the warm-up
                chosen = (chosen + state["noise_offset"]).clamp(-1, 1)
            toss, draws = torch.rand(len(chosen), 1 + codec.width, device=chosen.device).split([1, codec.width], 1)
            random = 2 * draws - 1 if codec.continuous else (draws * choices).long()
            if (forbidden := spaces.observation.forbidden(state[OBS])) is not None:
                scores = torch.rand(forbidden.shape, device=chosen.device) - forbidden.float()
                random = best_of_each(scores, codec.choices)
            return torch.where(toss < inputs["random_share"], random, chosen)

        noise_kept = {} if noise is None else {"noise_offset": (noise, "offset")}
        inputs = {**own.inputs, "random_share": self._share}
        return Exploration(own.choose, inputs, {**own.kept, **noise_kept}, perturb, (*own.restarted, *noise_kept))

    def _share(self, steps_ahead: int) -> float:
        steps = self._progress.steps + steps_ahead * self._context.n_envs
        if steps < self._until_step:
            return 1.0
        return 0.0 if self._epsilon is None else self._epsilon(self._progress.remaining_at(steps))

    def metrics(self) -> dict[str, float]:
        return {} if self._epsilon is None else {"rollout/exploration_rate": self._epsilon(self._progress.remaining)}
