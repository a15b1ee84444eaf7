"""A Stable-Baselines3 model's training state as arrays and JSON values, so that a checkpoint needs no pickle."""

from typing import Any

import numpy as np
import torch

from rlexp.core.state import Tree
from rlexp.interop.sb3.model import read_weights, write_weights

_COUNTERS = ("num_timesteps", "_n_updates", "_episode_num", "_n_calls", "exploration_rate")
_REPLAY_COLUMNS = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")


def model_state(model: Any) -> Tree:
    optimizers = {
        name: {
            str(index): {key: value.cpu().numpy() for key, value in moments.items() if value is not None}
            for index, moments in optimizer.state_dict()["state"].items()
        }
        for name, optimizer in _optimizers(model).items()
    }
    return {
        "weights": read_weights(model),
        "optimizers": optimizers,
        "counters": {name: getattr(model, name) for name in _COUNTERS if hasattr(model, name)},
        "random_actions": model.action_space.np_random.bit_generator.state,
        "moments": {name: dict(vars(running)) for name, running in _running_moments(model).items()},
        "returns": getattr(model.get_vec_normalize_env(), "returns", None),
    }


def load_model_state(model: Any, state: Tree) -> None:
    """Its environments must be where they were, since it is shown their observations again."""
    write_weights(model, state["weights"])
    for name, optimizer in _optimizers(model).items():
        moments = {
            int(index): {key: torch.tensor(value) for key, value in saved.items()}
            for index, saved in state["optimizers"][name].items()
        }
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})  # its options follow the config
    vars(model).update({name: state["counters"][name] for name in _COUNTERS if hasattr(model, name)})
    model.action_space.np_random.bit_generator.state = state["random_actions"]
    for name, running in _running_moments(model).items():
        running.mean, running.var, running.count = (state["moments"][name][key] for key in ("mean", "var", "count"))
    if (normalizer := model.get_vec_normalize_env()) is not None:
        # Left to itself, `learn` would count these observations twice and forget the returns.
        normalizer.training = False
        model._last_obs, model._last_original_obs = model.env.reset(), normalizer.get_original_obs()
        model._last_episode_starts = np.ones(model.n_envs, bool)
        normalizer.training, normalizer.returns = True, state["returns"].copy()


def memory_state(lstm_states: Any, episode_starts: np.ndarray) -> Tree:
    """RecurrentPPO's output and cell for the actor and the critic, and the environments that will clear them first."""
    return {"held": torch.stack([torch.stack(pair) for pair in lstm_states]).cpu().numpy(), "starts": episode_starts}


def load_memory_state(model: Any, state: Tree, restarted: list[int]) -> None:
    held = torch.tensor(state["held"], device=model.device)
    model._last_lstm_states = model._last_lstm_states._make(pair.unbind() for pair in held)
    if model._last_obs is None:  # `learn` would then take every episode for a new one
        model._last_obs = model.env.reset()
    model._last_episode_starts = np.array(state["starts"], bool)
    model._last_episode_starts[restarted] = True


def replay_state(buffer: Any) -> Tree:
    columns = {name: column[: buffer.size()] for name, column in _columns(buffer).items()}
    return {"position": buffer.pos, "full": buffer.full, "columns": columns}


def load_replay_state(buffer: Any, state: Tree) -> None:
    buffer.pos, buffer.full = state["position"], state["full"]
    for name, column in _columns(buffer).items():
        column[: buffer.size()] = state["columns"][name]


def _columns(buffer: Any) -> dict[str, np.ndarray]:
    columns: dict[str, np.ndarray] = {}
    for name in _REPLAY_COLUMNS:
        column = getattr(buffer, name)
        columns |= {f"{name}.{key}": column[key] for key in column} if isinstance(column, dict) else {name: column}
    return columns


def _optimizers(model: Any) -> dict[str, torch.optim.Optimizer]:
    owners = {name: getattr(model, name, None) for name in ("policy", "actor", "critic")}
    found = {name: getattr(owner, "optimizer", None) for name, owner in owners.items()}
    found["temperature"] = getattr(model, "ent_coef_optimizer", None)
    return {name: optimizer for name, optimizer in found.items() if optimizer is not None}


def _running_moments(model: Any) -> dict[str, Any]:
    if (normalizer := model.get_vec_normalize_env()) is None:
        return {}
    observed = normalizer.obs_rms if normalizer.norm_obs else {}
    return {"return": normalizer.ret_rms} | (observed if isinstance(observed, dict) else {"observation": observed})
