import pytest
import torch


@pytest.fixture(autouse=True)
def _on_one_thread():
    """The networks here are tiny, and a second thread would only spin."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
