"""Agents decide when to act, store and learn."""

from rlexp.agents.agent import Agent, Context
from rlexp.agents.cloning import CloningAgent
from rlexp.agents.off_policy import OffPolicyAgent, TabularAgent
from rlexp.agents.on_policy import OnPolicyAgent
from rlexp.agents.phasic import PhasicAgent

__all__ = ["Agent", "CloningAgent", "Context", "OffPolicyAgent", "OnPolicyAgent", "PhasicAgent", "TabularAgent"]
