"""The trading task, and the reading of its price files."""

from rlexp.tasks.trading.env import LOOKBACKS, Trading, generate_prices

__all__ = ["LOOKBACKS", "Trading", "generate_prices"]
