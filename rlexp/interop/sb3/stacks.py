"""How frames are stacked on the other side, for a model that comes in or goes out."""

import math
from typing import Any

from gymnasium import spaces as gym

from rlexp.core.observations import is_image
from rlexp.envs.frames import FrameStyle
from rlexp.interop.sb3.zip_file import SavedModel


def likely_style(model: SavedModel, frame: gym.Space[Any]) -> FrameStyle:
    """`frame` is the space of one observation. The zip holds no wrappers, so `VecFrameStack` is taken for granted.

    That is unless the model's shapes rule it out, or rlexp exported the model.
    """
    if (style := model.exported_frame_style) is not None:
        return style
    parts = frame.values() if isinstance(frame, gym.Dict) else [frame]
    if not all(isinstance(part, gym.Box) for part in parts):
        return "repeat"
    gains_axes = sum(map(len, model.observation_shapes)) > sum(len(part.shape or ()) for part in parts)
    return "repeat" if gains_axes else "sb3"


def frames_in(model: SavedModel, frame: gym.Space[Any]) -> int:
    """How many such observations the model's own would hold, or 1 if that is no whole number."""
    if not frame.shape:
        return 1
    count, rest = divmod(math.prod(model.observation_shapes[0]), math.prod(frame.shape))
    return 1 if rest or not count else count


def stacking_advice(stacked: gym.Space[Any], count: int, style: FrameStyle) -> list[str]:
    """Lines that say how to give an exported model the stacks that it was trained on."""
    if style == "sb3":
        return [f"It needs stacked frames: env = VecFrameStack(env, {count})"]
    parts = stacked.values() if isinstance(stacked, gym.Dict) else [stacked]
    code = f"gymnasium.wrappers.FrameStackObservation(env, {count})"
    if isinstance(stacked, gym.Box) and is_image(stacked):
        space = "model.observation_space"
        ordered = f"(frames if frames.shape[-2:] == {stacked.shape[1:]} else frames.transpose(0, 3, 1, 2))"
        joined = f"lambda frames: {ordered}.reshape({space}.shape)"
        code = f"gymnasium.wrappers.TransformObservation({code}, {joined}, {space})"
    elif not all(isinstance(part, gym.Box | gym.MultiDiscrete) and not is_image(part) for part in parts):
        code = f"rlexp.envs.FrameStack(env, {count})"
    return [
        "It needs stacks that begin with the first frame repeated. VecFrameStack begins them with zeros, so it suits "
        "only a policy trained with env.frame_style=sb3.",
        f"Wrap each environment: env = {code}",
    ]
