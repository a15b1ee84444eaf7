"""The standard Atari preprocessing (Mnih et al., 2015), with games that are always played and scored whole."""

import os
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np

from rlexp.core.checks import Count, PositiveCount
from rlexp.core.cores import usable_cores
from rlexp.core.errors import RequestError

LIFE_LOST = "life_lost"
"""In a step's info: the agent learns as if the episode had terminated, though it goes on."""

_FIRE, _AFTER_FIRE = 1, 2  # some games start on the button, and others on the first move


@dataclass(frozen=True)
class AtariSettings:
    frame_skip: PositiveCount = 4
    noop_max: Count = 30
    screen_size: PositiveCount = 84
    terminal_on_life_loss: bool = True
    fire: bool = True

    def emulator_arguments(self, given: dict[str, Any]) -> dict[str, Any]:
        """The wrapper skips frames itself, since it needs the last two of each step."""
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)  # or each emulator prints a banner
        needed = {"frameskip": 1, "obs_type": "grayscale", "continuous": False}
        for key, value in needed.items():
            if given.get(key, value) != value:
                remedy = "Use env.atari.frame_skip, or set" if key == "frameskip" else "Set"
                raise RequestError(
                    f"env.kwargs.{key}={given[key]} does not go with the standard Atari preprocessing. "
                    f"{remedy} env.atari=false for the bare emulator."
                )
        return given | needed

    def batch_arguments(
        self, registered: dict[str, Any], given: dict[str, Any], frames: int, limit: int | None
    ) -> dict[str, Any]:
        """For ale-py's `AtariVectorEnv`, which does the preprocessing itself. Its games too are whole and unclipped."""
        self.emulator_arguments(given)
        arguments = {key: value for key, value in registered.items() if key != "obs_type"}
        if limit:
            most = arguments.get("max_num_frames_per_episode") or limit * self.frame_skip
            arguments["max_num_frames_per_episode"] = min(most, limit * self.frame_skip)
        arguments |= {"img_height": self.screen_size, "img_width": self.screen_size, "stack_num": frames}
        arguments |= {"frameskip": self.frame_skip, "noop_max": self.noop_max, "use_fire_reset": False}
        arguments |= {"num_threads": (threads := min(arguments["num_envs"], usable_cores()))}
        if threads == os.cpu_count():  # woken together, they would otherwise often queue for one core
            arguments["thread_affinity_offset"] = 0
        return arguments | {"reward_clipping": False, "episodic_life": False, "autoreset_mode": "SameStep"}

    def wrap(self, env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
        env = gymnasium.wrappers.AtariPreprocessing(
            env, self.noop_max, self.frame_skip, self.screen_size, grayscale_newaxis=True
        )
        return Lives(env, self.terminal_on_life_loss, self.fire)


class Lives(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Flags a lost life, and presses FIRE to begin each life in games that have the button."""

    def __init__(self, env: gymnasium.Env[Any, Any], flag: bool, fire: bool) -> None:
        super().__init__(env)
        self._game: Any = env.unwrapped
        meanings = env.get_wrapper_attr("get_action_meanings")()
        self._opening = (_FIRE, _AFTER_FIRE) if fire and _has_fire(meanings) else ()
        self._flag, self._lives = flag, 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        for action in self._opening:
            observation, _, _, _, info = self.env.step(action)
        self._lives = self._game.ale.lives()
        return observation, info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        total, lost = float(reward), self._game.ale.lives() < self._lives
        for opening in self._opening if lost else ():
            if not (terminated or truncated):
                observation, reward, terminated, truncated, info = self.env.step(opening)
                total += float(reward)
        self._lives = self._game.ale.lives()
        return observation, total, terminated, truncated, info | {LIFE_LOST: lost and self._flag}


class AtariBatch:
    """ale-py's `AtariVectorEnv`, made to show what `AtariSettings.wrap` and a frame stack do.

    No game can be stepped alone, so the actions that begin a life take the place of the agent's next two.
    """

    autoreset_mode = "SameStep"

    def __init__(self, env: Any, settings: AtariSettings, repeats_first_frame: bool) -> None:
        self._env, self.num_envs, self.single_action_space = env, env.num_envs, env.single_action_space
        self._frames, *screen = env.single_observation_space.shape
        shape = (self._frames, *screen) if self._frames > 1 else (*screen, 1)
        self.single_observation_space, self._shape = gymnasium.spaces.Box(0, 255, shape, np.uint8), (-1, *shape)
        meanings = [action.name for action in env.ale.get_action_set()]
        self._opening = (_FIRE, _AFTER_FIRE) if settings.fire and _has_fire(meanings) else ()
        self._flag, self._repeats = settings.terminal_on_life_loss, repeats_first_frame and self._frames > 1
        self._to_press: dict[int, list[int]] = {}
        self._blank_frames: dict[int, int] = {}  # by game: how many lead its stack

    def reset(self, *, seed: int) -> tuple[np.ndarray, dict[str, Any]]:
        stacks, info = self._env.reset(seed=seed)
        self._lives = info["lives"].copy()
        self._begin(list(range(self.num_envs)), stacks)
        return stacks.reshape(self._shape), info

    def _begin(self, games: list[int], stacks: np.ndarray) -> None:
        for i in games:
            self._begin_life(i)
            if self._repeats:
                stacks[i, :-1], self._blank_frames[i] = stacks[i, -1], self._frames - 1

    def _begin_life(self, game: int) -> None:
        if self._opening:
            self._to_press[game] = list(self._opening)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._to_press:
            actions = actions.copy()
            for i, presses in self._to_press.items():
                actions[i] = presses.pop(0)
            self._to_press = {i: presses for i, presses in self._to_press.items() if presses}
        stacks, reward, terminated, truncated, info = self._env.step(actions)
        ended = terminated | truncated
        if self._blank_frames:
            self._blank_frames = {i: blank - 1 for i, blank in self._blank_frames.items() if blank > 1}
            for i, blank in self._blank_frames.items():
                stack = info["final_obs"][i] if ended[i] else stacks[i]
                stack[:blank] = stack[blank]
        lost, self._lives = (info["lives"] < self._lives) & ~ended, info["lives"].copy()
        if lost.any():
            for i in np.flatnonzero(lost).tolist():
                self._begin_life(i)
        if "final_obs" in info:
            self._begin(np.flatnonzero(ended).tolist(), stacks)
            info["final_obs"] = info["final_obs"].reshape(self._shape)
        return stacks.reshape(self._shape), reward, terminated, truncated, info | {LIFE_LOST: lost & self._flag}

    def close(self) -> None:
        self._env.close()


def _has_fire(meanings: list[str]) -> bool:
    return len(meanings) > 2 and meanings[_FIRE] == "FIRE"
