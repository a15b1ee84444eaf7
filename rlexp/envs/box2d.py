"""Making an episode of Gymnasium's Box2D environments depend on its seed and actions alone."""

from typing import Any

import gymnasium

_REUSE_THEIR_WORLD = ("gymnasium.envs.box2d.bipedal_walker", "gymnasium.envs.box2d.car_racing")


class FreshWorld(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A Box2D world that has held earlier episodes solves contacts in another order, so it cannot be replayed.

    LunarLander makes a new world at each reset for this reason. The others get one here.
    """

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        simulator: Any = self.unwrapped
        simulator._destroy()
        simulator.world = type(simulator.world)(gravity=tuple(simulator.world.gravity))
        return super().reset(seed=seed, options=options)


def replayable(env: gymnasium.Env[Any, Any]) -> gymnasium.Env[Any, Any]:
    return FreshWorld(env) if type(env.unwrapped).__module__ in _REUSE_THEIR_WORLD else env
