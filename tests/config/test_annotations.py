"""A constructor's missing or unreadable annotation is named as the cause."""

from typing import TYPE_CHECKING

import pytest

from rlexp.core.errors import RequestError
from rlexp.learners import Learner
from rlexp.learners.ppo import PPO
from rlexp.nets import Architecture
from tests.support.parts import trainer_of
from tests.support.running import small

if TYPE_CHECKING:
    from rlexp.core.env_spaces import Spaces
    from rlexp.learners import Optimization


class FromScratch(Learner):
    def __init__(self, spaces, architecture): ...


class Inheriting(PPO):
    def __init__(self, spaces, policy, **settings): ...


class Renamed(Learner):
    def __init__(self, spaces, net): ...


class Optional(Learner):
    def __init__(self, spaces, net: Architecture | None): ...


class NotImported(PPO):
    def __init__(self, spaces, optimization: "Optimization", **settings): ...


class PlainRate(PPO):
    def __init__(self, spaces, *, learning_rate, **settings):
        super().__init__(spaces, learning_rate=learning_rate, **settings)


class KeyLeftOut(PPO):
    def __init__(self, spaces, *, size: int, **settings): ...


class PartlyImported(PPO):
    def __init__(self, spaces: "Spaces", architecture: "Architecture", **settings):
        super().__init__(spaces, architecture, **settings)


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (FromScratch, "Annotate the argument architecture of FromScratch as Architecture, from rlexp.nets"),
        (Inheriting, "Annotate the argument policy of Inheriting as PolicyOptions"),
        (Renamed, "no key algo.net, and the argument net of Renamed has no annotation"),
        (Optional, "Annotate the argument net of Optional as Architecture"),
        (NotImported, "`Optimization` of the argument optimization of NotImported cannot be evaluated.*TYPE_CHECKING"),
        (PlainRate, "Annotate that argument as Rate"),
        (KeyLeftOut, "algo.size is missing"),
    ],
)
def test_the_cause_is_named(kind, message):
    with pytest.raises(RequestError, match=message):
        trainer_of(*small("ppo"), f"algo._target_={__name__}.{kind.__name__}")


def test_a_name_for_type_checkers_spoils_no_other_annotation():
    trainer = trainer_of(*small("ppo"), f"algo._target_={__name__}.PartlyImported", "engine=eager")
    assert trainer.learner.actor.module.body.width == 16
