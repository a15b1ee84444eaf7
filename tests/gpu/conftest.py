"""These tests run on a simulated GPU, or with `--real-gpu` on the machine's own."""

import pytest
import torch

from rlexp.core.device_queue import DEVICE_QUEUE
from tests.support.simulated_gpu import simulated_gpu


@pytest.fixture
def simulated(monkeypatch):
    """For a test that plays the device's part, as by taking its memory. It never gets a real one."""
    with simulated_gpu() as runtime:
        yield runtime
        DEVICE_QUEUE.flush()
        monkeypatch.undo()  # any later, it would put parts of the simulation back


@pytest.fixture(autouse=True)
def _a_gpu(request):
    if request.config.getoption("--real-gpu"):
        assert torch.cuda.is_available(), "These tests need a GPU, and a PyTorch that was built with CUDA."
    else:
        request.getfixturevalue("simulated")
