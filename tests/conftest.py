import collections
import gc
import os
import signal
import tempfile
import zlib

import pytest

# Nothing phones home, and nothing is written to the user's own folders. Child processes inherit all this.
_HOME = tempfile.TemporaryDirectory(prefix="rlexp-tests-")
os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    WANDB_ERROR_REPORTING="false",
    WANDB_MODE="offline",
    WANDB_BASE_URL="http://127.0.0.1:9",
    SDL_VIDEODRIVER="dummy",
    SDL_AUDIODRIVER="dummy",
    HOME=_HOME.name,
    XDG_CACHE_HOME=os.path.join(_HOME.name, "cache"),
    TORCHINDUCTOR_CACHE_DIR=os.path.join(_HOME.name, "inductor"),  # or PyTorch sets it while a test watches environ
    PYTHONPATH=os.path.dirname(os.path.dirname(os.path.abspath(__file__))),
)
for _name in ("WANDB_API_KEY", "RLEXP_CACHE_DIR", "HYDRA_FULL_ERROR"):
    os.environ.pop(_name, None)

# Under nohup, or in a script's background, these are ignored, and the commands that tests signal would inherit that.
for _number, _handler in {signal.SIGINT: signal.default_int_handler, signal.SIGHUP: lambda *_: None}.items():
    if signal.getsignal(_number) is signal.SIG_IGN:
        signal.signal(_number, _handler)

gc.set_threshold(50_000)  # capturing makes many small objects, and looking them over took a tenth of the tests' time

from hypothesis import HealthCheck, settings  # noqa: E402

from rlexp.core import own_code  # noqa: E402

own_code.NOT_THE_USERS.add("tests")  # or each run in this process would copy the whole suite

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=30, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each test starts its sample at another case, so that between them they reach every algorithm."""
    seen = collections.Counter()
    for item in items:
        if (mark := item.get_closest_marker("one_in")) and not item.get_closest_marker("slow"):
            seen[item.function] += 1
            if (seen[item.function] + zlib.crc32(item.originalname.encode())) % mark.args[0]:
                item.add_marker(pytest.mark.slow)


def pytest_addoption(parser):
    parser.addoption("--real-gpu", action="store_true", help="run tests/gpu on this machine's GPU, not a simulated one")
