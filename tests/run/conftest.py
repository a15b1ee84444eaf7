import pytest

from rlexp.core.errors import Interrupted


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """`Interrupted` is a `KeyboardInterrupt`, so one that a test did not expect would end the whole session."""
    try:
        return (yield)
    except Interrupted as interrupt:
        if interrupt.signal_number == 2:  # somebody's own Ctrl-C
            raise
        raise AssertionError(f"the run was stopped: {interrupt}") from None
