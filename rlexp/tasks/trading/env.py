"""Trading several assets with cash, on generated prices or a user's file or DataFrame."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces

from rlexp.core.checks import Check, number, whole
from rlexp.core.errors import RequestError

if TYPE_CHECKING:
    import pandas as pd

LOOKBACKS = (1, 5, 20)
_ASSETS, _DAYS = 3, 252
_VOLATILITY, _TREND, _TREND_DAYS = 0.01, 0.004, 30


def generate_prices(rng: np.random.Generator, days: int, assets: int) -> np.ndarray:
    """(days, assets). A day's log return is noise around a trend that lasts for weeks, so there is skill to learn."""
    trends, kept = rng.normal(0, _TREND, (days, assets)), 1 - 1 / _TREND_DAYS
    for day in range(1, days):
        trends[day] = kept * trends[day - 1] + np.sqrt(1 - kept**2) * trends[day]
    return 100 * np.exp(np.cumsum(trends + rng.normal(0, _VOLATILITY, (days, assets)), axis=0))


class Trading(gymnasium.Env[np.ndarray, np.ndarray]):
    """An action, times `max_order`, is the money to spend on each asset at the day's close, or to raise from it.

    The observation is the cash and each holding's value, as shares of the starting cash, and then for each asset its
    log returns over `LOOKBACKS` days and the file's `features`. An episode follows from its seed and its actions alone.
    """

    def __init__(
        self,
        prices: "str | pd.DataFrame | None" = None,
        assets: int | Sequence[str] | None = None,
        days: int | None = None,
        price_seed: int | None = None,
        cash: float = 1e6,
        max_order: float = 5e4,
        fee: float = 0.003,
        cash_reserve: float = 0.1,
        random_start: bool = False,
        max_steps: int | None = None,
        close: str | None = None,
        features: Sequence[str] | None = None,
        first_date: str | None = None,
        last_date: str | None = None,
        day_first: bool | None = None,
        decimal_comma: bool | None = None,
        fill_gaps: bool | None = None,
        date_column: str | None = None,
        year_first: bool | None = None,
        ticker_column: str | None = None,
    ) -> None:
        self._first_cash = _checked("cash", cash, number(above=0))
        self._max_order = _checked("max_order", max_order, number(above=0))
        self._fee = _checked("fee", fee, number(0, 1))
        self._reserve = _checked("cash_reserve", cash_reserve, number(0, 1))
        self._random_start = _checked("random_start", random_start, _flag)
        self._max_steps = _checked("max_steps", max_steps, whole(1), optional=True)
        reading = _given(str, close=close, date_column=date_column, ticker_column=ticker_column)
        reading |= _given(_date, first_date=first_date, last_date=last_date) | _given(_names, features=features)
        reading |= _given(
            _flag, day_first=day_first, year_first=year_first, decimal_comma=decimal_comma, fill_gaps=fill_gaps
        )
        if prices is None:
            if reading:
                raise RequestError(f"env.kwargs.{next(iter(reading))} is for a price file. Set env.kwargs.prices too.")
            seed = _checked("price_seed", price_seed, whole(0), optional=True)
            size = _checked("days", _DAYS if days is None else days, whole(2))
            count = _checked("assets", _ASSETS if assets is None else assets, whole(1))
            self._set_market(generate_prices(np.random.default_rng(seed or 0), size, count)[..., None])
        else:
            if days is not None or price_seed is not None:
                raise RequestError(
                    "env.kwargs.days and price_seed are for generated prices. For a part of a file, use first_date, "
                    "last_date and max_steps."
                )
            from rlexp.tasks.trading.price_file import Reading, read_prices  # pandas is slow to import

            table = read_prices(prices, Reading(_checked("assets", assets or (), _names), **reading))
            self._set_market(np.array(table, order="C").reshape(len(table), *table.columns.levshape))
        self._generates = prices is None and price_seed is None
        n = self._close.shape[1]
        self.action_space = spaces.Box(-1.0, 1.0, (n,))
        self.observation_space = spaces.Box(-np.inf, np.inf, (1 + n + self._features.shape[1],))

    def _set_market(self, values: np.ndarray) -> None:
        """From (days, assets, 1 + features). Early days look back only as far as the first."""
        self._close, days = values[..., 0], np.arange(len(values))
        returns = [np.log(self._close / self._close[np.maximum(days - back, 0)])[..., None] for back in LOOKBACKS]
        self._features = np.concatenate([*returns, values[..., 1:]], axis=2).reshape(len(values), -1)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        days, n = self._close.shape
        if self._generates:
            self._set_market(generate_prices(self.np_random, days, n)[..., None])
        self._day = int(self.np_random.integers(days // 2)) if self._random_start else 0
        self._cash, self._shares = self._first_cash, np.zeros(n)
        self._steps, self._ordered, self._rewards = 0, 0.0, 0.0
        return self._observe(), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action = np.asarray(action, dtype=float).clip(-1.0, 1.0)
        covered = self._trade(action * self._max_order)
        self._day, self._steps = self._day + 1, self._steps + 1
        wealth = self._cash + float(self._shares @ self._close[self._day])
        shortfall = max(0.0, self._reserve * wealth - self._cash)
        reward = ((wealth - shortfall) / self._first_cash - 1) / self._steps
        self._ordered, self._rewards = self._ordered + float(np.abs(action).mean()), self._rewards + reward

        endings = {
            "out of cash": not covered,
            "last date": self._day == len(self._close) - 1,
            "max_steps": self._steps == self._max_steps,
        }
        if (reason := next((reason for reason, holds in endings.items() if holds), None)) is None:
            return self._observe(), reward, False, False, {}
        figures = {
            "total_reward_pct": 100 * (wealth / self._first_cash - 1),
            "daily_trades": self._ordered / self._steps,
            "completed_steps": self._steps,
            "sum_rewards": self._rewards,
            "cash_proportion": self._cash / wealth if wealth else 0.0,
            "out_of_cash": float(not covered),
            "reason": reason,
        }
        return self._observe(), reward, not covered, covered, {"metrics": figures}

    def _trade(self, orders: np.ndarray) -> bool:
        """The day's sales help to pay for its purchases. If cash still falls short, nothing is traded."""
        close = self._close[self._day]
        bought = np.maximum(orders / close, -self._shares)
        money = bought * close
        cash = self._cash - float(money.sum() + self._fee * np.abs(money).sum())
        if cash < -1e-12 * self._first_cash:  # rounding must not refuse an order for exactly what is left
            return False
        self._cash, self._shares = max(cash, 0.0), self._shares + bought
        return True

    def _observe(self) -> np.ndarray:
        money = np.append(self._cash, self._shares * self._close[self._day]) / self._first_cash
        return np.concatenate([money, self._features[self._day]], dtype=np.float32)


def _checked(key: str, value: Any, check: Check, optional: bool = False) -> Any:
    try:
        return None if optional and value is None else check(value)
    except ValueError as error:
        raise RequestError(f"env.kwargs.{key} must be {error}, not {value!r}.") from None


def _given(check: Check, **values: Any) -> dict[str, Any]:
    return {key: _checked(key, value, check) for key, value in values.items() if value is not None}


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _names(value: Any) -> tuple[str, ...]:
    if not isinstance(value, str | list | tuple):
        raise ValueError("a list of names from the price file")
    return (value,) if isinstance(value, str) else tuple(map(str, value))


def _date(value: Any) -> datetime:
    try:
        return datetime.fromisoformat(str(value)).replace(tzinfo=None)
    except ValueError:
        raise ValueError("a date such as 2024-01-31") from None


gymnasium.register("Trading-v0", "rlexp.tasks.trading:Trading")
