"""The keys that every on-policy learner passes to its policy."""

from dataclasses import dataclass

from rlexp.core.checks import KeyGroup


@dataclass(frozen=True)
class PolicyOptions(KeyGroup):
    log_std_init: float = 0.0
    ortho_init: bool = True
    use_sde: bool = False
    squashed_actions: bool = False
