"""One small task in the form of each library's batch, so that every transition can be checked by arithmetic.

An observation is (the row, its episode's number, the step). Row i's episodes last 3 + i steps. Those of even number are
truncated, and the others terminate. A step pays its number, and the action.
"""

from types import SimpleNamespace

import gymnasium
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv

SEEN = spaces.Box(0, np.inf, (3,))


class Clock(gymnasium.Env):
    observation_space, action_space = SEEN, spaces.Discrete(2)

    def __init__(self, row=0):
        self._row, self._episode = row, -1

    def reset(self, *, seed=None, options=None):
        self._episode, self._t = self._episode + 1 if seed is None else 0, 0
        return np.float32([self._row, self._episode, 0]), {"cost": 0.0}

    def step(self, action):
        self._t += 1
        ended, odd = self._t == 3 + self._row, self._episode % 2 == 1
        info = {"cost": 2.0 * self._t} | ({"is_success": odd} if ended else {})
        return np.float32([self._row, self._episode, self._t]), self._t + action, ended and odd, ended and not odd, info


def gymnasiums(num_envs, mode="NextStep", copy=True):
    return SyncVectorEnv([lambda i=i: Clock(i) for i in range(num_envs)], copy=copy, autoreset_mode=mode)


def wrapped(num_envs):
    """A later batch of the same class overwrites the mode in the metadata that the two share."""
    env = gymnasium.vector.VectorWrapper(gymnasiums(num_envs, "SameStep"))
    env.metadata["autoreset_mode"] = AutoresetMode.NEXT_STEP
    return env


class Clocks(VectorEnv):
    """It writes every result into the same arrays, and fills with NaN whatever must not be read."""

    single_observation_space, single_action_space = SEEN, spaces.Discrete(2)

    def __init__(self, num_envs, mode="NextStep", device=None, declares=True, keeps_final=True, fault=None):
        self.num_envs, self._mode, self._device, self._keeps_final = num_envs, mode, device, keeps_final
        self.metadata, self._fault = {"autoreset_mode": AutoresetMode(mode)} if declares else {}, fault
        self._state, self._over = np.zeros((num_envs, 3), np.float32), np.zeros(num_envs, bool)
        self._state[:, 0], self._buffers, self._info = np.arange(num_envs), {}, {}

    def _out(self, name, values):
        values = values.copy() if self._device is None else torch.from_numpy(values.copy()).to(self._device)
        self._buffers.setdefault(name, values)[...] = values
        return self._buffers[name]

    def _begin(self, rows):
        self._state[rows, 1] += 1
        self._state[rows, 2] = 0

    def reset(self, *, seed=None, options=None):
        if options:
            self._begin(options["reset_mask"])
        else:
            self._state[:, 1:], self._over[:] = 0, False
        self._info["cost"] = self._out("cost", np.zeros(self.num_envs))
        return self._out("obs", self._state), self._info

    def step(self, actions):
        if self._device is not None:
            assert actions.device.type == self._device
            actions = actions.cpu().numpy()
        state, dummy = self._state, self._over & (self._mode == "NextStep")
        state[:, 2] += 1
        self._begin(dummy)
        reward, odd = np.where(dummy, 0, state[:, 2] + actions.reshape(-1)).astype(np.float32), state[:, 1] % 2 == 1
        ended = self._over = state[:, 2] == 3 + state[:, 0]
        self._info["cost"] = self._out("cost", 2.0 * state[:, 2].astype(float))
        self._info["is_success"] = self._out("is_success", odd)
        if self._mode == "SameStep" and ended.any():
            if self._keeps_final:
                self._info["final_obs"] = self._out("final", np.where(ended[:, None], state, np.float32("nan")))
            self._begin(ended)
        flags = self._out("terminated", ended & odd), self._out("truncated", ended & ~odd)
        return self._spoiled(self._out("obs", state), self._out("reward", reward), *flags, self._info)

    def _spoiled(self, obs, reward, terminated, truncated, info):
        if self._state[0, 2] == 2:
            match self._fault:
                case "nan_obs":
                    obs[1, 0] = np.nan
                case "nan_reward":
                    reward[1] = np.nan
                case "few_rows":
                    obs = obs[1:]
                case "wide":
                    obs = np.tile(obs, 2)
                case "one_reward":
                    reward = 1.0
                case "old_gym":
                    return obs, reward, terminated, info
                case "infos":
                    info = [{}] * self.num_envs
        return obs, reward, terminated, truncated, info


class SavedClocks(Clocks):
    def state_dict(self):
        return {"state": self._out("saved", self._state), "over": self._over}

    def load_state_dict(self, state):
        saved = state["state"]
        assert self._device is None or saved.device.type == self._device
        self._state[:], self._over = saved if self._device is None else saved.cpu().numpy(), state["over"]


class _Simulator(gymnasium.Env):
    """Tensors on a device, continuous actions, and resets within the step."""

    single_action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, num_envs, device, keeps_final=True):
        self.num_envs = num_envs
        self._clocks = SavedClocks(num_envs, "SameStep", device, keeps_final=keeps_final)


class IsaacLab(_Simulator):
    """Groups of observations. The extras are one dictionary, whose final observations go stale."""

    single_observation_space = spaces.Dict(policy=SEEN)

    def __init__(self, num_envs, cfg):
        super().__init__(num_envs, cfg.device, getattr(cfg, "compute_final_obs", False))
        self.cfg, self.extras = cfg, {}

    def reset(self, *, seed=None, options=None):
        torch.manual_seed(seed)
        return {"policy": self._clocks.reset()[0]}, self.extras

    def step(self, actions):
        obs, *numbers, info = self._clocks.step(actions)
        self.extras["log"] = {"Episode_Reward/alive": numbers[0].mean()}
        if "final_obs" in info:
            self.extras["final_obs"] = {"policy": info["final_obs"]}
        return {"policy": obs}, *numbers, self.extras


def isaac_lab(num_envs, device="cuda", compute_final_obs=True):
    """Wrapped, as `gymnasium.make` gives it."""
    cfg = SimpleNamespace(device=device, compute_final_obs=compute_final_obs)
    return gymnasium.wrappers.OrderEnforcing(IsaacLab(num_envs, cfg))


def mjlab(num_envs, device="cuda", auto_reset=True):
    return IsaacLab(num_envs, SimpleNamespace(device=device, auto_reset=auto_reset))


class ManiSkill(_Simulator, VectorEnv):
    """The final observations and infos come only when some row ended, and the plain info is then the new episode's."""

    single_observation_space = SEEN

    def __init__(self, num_envs, device="cuda", auto_reset=True):
        super().__init__(num_envs, device)
        self.auto_reset = auto_reset

    def reset(self, *, seed=None, options=None):
        return self._clocks.reset()[0], {}

    def step(self, actions):
        obs, reward, terminated, truncated, own = self._clocks.step(actions)
        info, ended = {"success": terminated.clone()}, terminated | truncated
        if ended.any():
            info = {"success": torch.zeros_like(ended), "final_info": info, "_final_info": ended}
            info |= {"final_observation": own["final_obs"].clone(), "_final_observation": ended}
        return obs, reward, terminated, truncated, info


def mani_skill(num_envs, **arguments):
    return ManiSkill(num_envs, **arguments)


def saved_mani_skill(num_envs):
    env = ManiSkill(num_envs)
    env.state_dict, env.load_state_dict = env._clocks.state_dict, env._clocks.load_state_dict
    return env


def nothing(num_envs): ...


def always_four(num_envs):
    return Clocks(4)


def Pendulum(num_envs):
    return Clocks(num_envs)


gymnasium.register("Clock-v0", Clock, vector_entry_point=Clocks)


def batched(name):
    return f"env={__name__}:{name}"


def assert_true_transitions(steps, actions, lost_finals=False):
    """`actions` has each step's, for all environments. Every row's transitions follow on without a gap."""
    expected, paid = {}, {}
    for step, action in zip(steps, actions, strict=True):
        envs, finished = step.rows_of(np.arange(len(action))).tolist(), []
        assert envs
        for k, row in enumerate(envs):
            episode, t = expected.get(row, (0, 0))
            ended, odd, reward = t + 1 == 3 + row, episode % 2 == 1, t + 1 + action[row].item()
            assert step.obs[k].tolist() == [row, episode, t]
            assert step.next_obs[k].tolist() == [row, episode, t if ended and lost_finals else t + 1]
            assert (step.reward[k], step.terminated[k], step.truncated[k]) == (reward, ended and odd, ended and not odd)
            assert step.episode_id[k] == row + episode * len(action)
            paid[row] = reward + (paid[row] if t else 0)
            expected[row] = (episode + 1, 0) if ended else (episode, t + 1)
            finished += [(row, paid[row], t + 1)] * ended
        assert [episode[:3] for episode in step.finished] == finished
    assert min(episode for episode, _ in expected.values()) >= 2
