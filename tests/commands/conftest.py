import sys
from pathlib import Path

import pytest

SHOP = """\
import gymnasium
import numpy as np

PAY = 1


class Shop(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)

    def __init__(self, demand=2):
        self.demand = demand

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), float(PAY * abs(self.demand) ** 2 / self.demand), False, False, {}


gymnasium.register("Shop-v0", Shop, max_episode_steps=5)
"""


@pytest.fixture
def shop(_in_an_empty_folder, monkeypatch):
    """The words for a short run on the user's own module, whose episodes pay five times its `demand`."""
    Path("shop.py").write_text(SHOP)
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
    sizes = "algo=a2c env=shop:Shop-v0 algo.net_arch=[4] steps=20 engine=eager test.episodes=1 eval.episodes=1"
    yield ["preset=none", "device=cpu", "log.verbose=0", *sizes.split()]
    if sys.modules.pop("shop", None):
        sys.modules["gymnasium"].registry.pop("Shop-v0", None)
