"""Agents decide when to act, store and learn."""

from rlexp.agents.agent import Agent, Context
from rlexp.agents.off_policy import OffPolicyAgent, TabularAgent
from rlexp.agents.on_policy import OnPolicyAgent
from rlexp.agents.phasic import PhasicAgent

__all__ = ["Agent", "Context", "OffPolicyAgent", "OnPolicyAgent", "PhasicAgent", "TabularAgent"]
