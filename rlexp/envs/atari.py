"""The standard Atari preprocessing (Mnih et al., 2015), with games that are always played and scored whole."""

from dataclasses import dataclass
from typing import Any

import gymnasium

from rlexp.core.checks import Count, PositiveCount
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
        arguments |= {"max_num_frames_per_episode": limit * self.frame_skip} if limit else {}
        arguments |= {"img_height": self.screen_size, "img_width": self.screen_size, "stack_num": frames}
        arguments |= {"frameskip": self.frame_skip, "noop_max": self.noop_max, "use_fire_reset": self.fire}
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
        self._opening = (_FIRE, _AFTER_FIRE) if fire and len(meanings) > 2 and meanings[_FIRE] == "FIRE" else ()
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
