"""Warnings about settings that are allowed, and seldom meant."""

import logging
import re
from collections.abc import Iterable

from rlexp.core.imports import TUPLE
from rlexp.core.task import Spaces
from rlexp.envs import EnvRecipe
from rlexp.envs.wrappers import Pitfall

log = logging.getLogger(__name__)

_SMALLEST_PICTURE = 10  # pixels on a side


def point_out_values_read_as_text(recipe: EnvRecipe) -> None:
    for name, value in recipe.kwargs.items():
        if isinstance(value, str) and re.fullmatch(r"-?\d+,\d+", value):
            log.warning(f"env.kwargs.{name} is the text '{value}'. For a number, write {value.replace(',', '.')}.")
        elif isinstance(value, str) and re.fullmatch(r"\([-\d. ]+,[-\d., ]*\)", value):
            items = value[1:-1].replace(" ", "").rstrip(",")
            log.warning(f"env.kwargs.{name} is the text '{value}'. For a tuple, write {{{TUPLE}: [{items}]}}.")


def point_out_pitfalls(pitfalls: Iterable[Pitfall]) -> None:
    for pitfall in pitfalls:
        log.warning(pitfall.message)


def point_out_flattened_pictures(spaces: Spaces) -> None:
    for field in spaces.observation.fields:
        shape = field.space.shape or ()
        if field.kind == "vector" and len(shape) in (3, 4) and sorted(shape)[-2] >= _SMALLEST_PICTURE:
            log.warning(
                f"The observation{f' {field.name}' if field.name else ''} has an image's shape, {shape}, but is not "
                "uint8 from 0 to 255, so it gets no convolutions. Leave pixels unscaled, or give algo.encoder."
            )
