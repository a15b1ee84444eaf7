"""What `rlexp.train` returns, and how a notebook shows it."""

import base64
import html
import io
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlexp.core.errors import RequestError, os_errors_as, suggest

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_STEPS, _TRAINING_RETURN, _UPDATES = "time/total_timesteps", "rollout/ep_rew_mean", "time/offline_updates"


class Result(dict[str, Any]):
    """The fields of `summary.json` and the run's `folder`, as keys and as attributes. It stands for that folder."""

    folder: Path
    status: str
    algo: str
    env: str
    seed: int
    steps: int
    episodes: int
    updates: int
    stopped_by: str | None
    test_return_mean: float | None
    test_return_std: float | None
    best_eval_return_mean: float | None
    seconds: dict[str, float]

    def __init__(self, summary: dict[str, Any], folder: Path) -> None:
        super().__init__(summary, folder=folder)
        self._absolute = folder.absolute()

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"A result has no {name}. It has: {', '.join(self)}.")
        return self[name]

    def __fspath__(self) -> str:
        return os.fspath(self.folder if self.folder.absolute() == self._absolute else self._absolute)

    @property
    def progress(self) -> "pd.DataFrame":
        """`progress.csv`, with NaN where a row lacks a metric."""
        import pandas as pd

        path = self._absolute / "progress.csv"
        with os_errors_as(RequestError, f"Cannot read {path}"):
            return pd.read_csv(path, encoding="utf-8-sig")

    def plot(self, *metrics: str) -> "Figure":
        """Columns of `progress` against steps. By default, the returns in training, evaluation and the test."""
        from matplotlib.figure import Figure

        table = self.progress
        for name in (name for name in metrics if name not in table):
            raise RequestError(f"The run has no {name}.{suggest(name, table)} See result.progress.columns.")
        returns = [name for name in table if name == _TRAINING_RETURN or name.endswith("/mean_reward")]
        x = _STEPS if self.steps or _UPDATES not in table else _UPDATES  # a run may learn from a data set alone
        axes = (figure := Figure(figsize=(6, 3), layout="constrained")).subplots()
        for name in metrics or returns:
            points = table[table[name].notna()]
            axes.plot(points[x], points[name], marker="o" if len(points) < 30 else "", markersize=4, label=name)
        axes.set(xlabel="steps" if x == _STEPS else "updates", ylabel="" if metrics else "return")
        axes.grid(alpha=0.3)
        for text in axes.legend().get_texts() if axes.lines else ():
            text.set_parse_math(False)
        return figure

    def _repr_html_(self) -> str:
        score = "" if self.test_return_mean is None else f", test return {self.test_return_mean:,.1f}"
        score += f" ± {self.test_return_std:,.1f}" if score else ""
        text = f"{self.algo} on {self.env}, seed {self.seed}: {self.status}, {self.steps:,} steps{score}"
        heading = f"<p><b>{html.escape(text)}</b><br><code>{html.escape(str(self.folder))}</code></p>"
        if not (self._absolute / "progress.csv").exists():
            return heading
        self.plot().savefig(picture := io.BytesIO(), format="png", dpi=110)
        source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
        return f'{heading}<img src="{source}" alt="The learning curve">'
