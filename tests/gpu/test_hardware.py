"""PyTorch's settings, and a GPU's memory."""

import subprocess
import sys

import pytest
import torch

from rlexp.buffers.placement import place
from rlexp.core.errors import RequestError
from rlexp.engines import Engine
from rlexp.run.hardware import choose_device
from tests.support.parts import trainer_of
from tests.support.running import small

GPU, MEGABYTE = torch.device("cuda", 0), 10**6

KEEPS_A_SETTING = """
import torch
from rlexp.run.hardware import using
from tests.support.simulated_gpu import simulated_gpu

cudnn = torch.backends.cudnn
cudnn.benchmark, {setting} = True, {value}
with simulated_gpu(), using(torch.device("cuda", 0)):
    assert ({setting}, cudnn.benchmark, cudnn.deterministic) == ({value}, False, True)
assert ({setting}, cudnn.benchmark, cudnn.deterministic) == ({value}, True, False)
"""


@pytest.mark.parametrize(("setting", "value"), [("cudnn.allow_tf32", False), ("cudnn.conv.fp32_precision", "ieee")])
def test_the_users_precision_stands(setting, value):
    """In a process of its own, since PyTorch remembers which of its two interfaces was used."""
    subprocess.run([sys.executable, "-c", KEEPS_A_SETTING.format(setting=setting, value=repr(value))], check=True)


def test_asking_for_a_gpu_that_is_not_there(monkeypatch):
    with pytest.raises(RequestError, match="device=cuda:99 does not exist"):
        choose_device("cuda:99")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(RequestError, match=r"device=cuda needs a GPU.*Use device=cpu"):
        choose_device("cuda")
    with pytest.raises(RequestError, match="engine=cuda_graph cannot run on device=cpu"):
        Engine("cuda_graph", torch.device("cpu"))


def test_replay_stays_on_the_gpu_if_it_fits(simulated):
    simulated.memory = 400 * MEGABYTE
    requests = [("auto", 100), ("auto", 300), ("cuda", 300), ("cpu", 1)]
    assert [place(wanted, GPU, size * MEGABYTE) for wanted, size in requests] == [GPU, None, GPU, None]
    with pytest.raises(RequestError, match=r"needs 0\.5 GB, and the GPU has 0\.4 GB"):
        place("cuda", GPU, 500 * MEGABYTE)


@pytest.mark.parametrize(("taken", "device"), [(0, GPU), (8, None), (16, None)])
def test_another_job_takes_memory_just_after_this_one_has_looked(taken, device, simulated, monkeypatch):
    """The buffer needs 8 MB of 20. It would be left with too little beside it, or would not fit at all."""
    simulated.memory, look = 20 * MEGABYTE, torch.cuda.mem_get_info

    def look_and_lose_the_race(device):
        answer = look(device)
        simulated.taken_by_others = taken * MEGABYTE
        return answer

    monkeypatch.setattr(torch.cuda, "mem_get_info", look_and_lose_the_race)
    assert trainer_of(*small("dqn"), "buffer.capacity=133000", device=GPU).agent.buffer.device == device
