"""A buffer that stores each frame once gives the same batches as one that stores whole stacks."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from rlexp.buffers import Layout, Replay
from rlexp.buffers.frames import FrameTable
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError

IMAGES = spaces.Box(0, 255, (3, 4, 4), np.uint8)
MIXED = spaces.Dict(camera=IMAGES, joints=spaces.Box(-1, 1, (3, 2)))


def layout_of(space, frames=3):
    return Layout(
        Spaces(space, spaces.Discrete(2)), 0.5, torch.device("cpu"), np.random.default_rng(0), frame_stack=frames
    )


def steps(codec, n_envs, count, ending, rng):
    """Vector steps of stacks of three random frames. Each ends its episode with the chance `ending`."""
    widths = [(field.columns.stop - field.columns.start) // 3 for field in codec.fields]

    def frame():
        return [rng.integers(256, size=width, dtype=np.uint8) for width in widths]

    def rows():
        return np.stack([np.concatenate([f[part] for part in range(len(widths)) for f in stack]) for stack in stacks])

    stacks, episodes = [[frame()] * 3 for _ in range(n_envs)], np.arange(n_envs)
    for _ in range(count):
        obs, stacks, ended = rows(), [[*stack[1:], frame()] for stack in stacks], rng.random(n_envs) < ending
        flags = {"terminated": ended.astype(np.float32), "truncated": np.zeros(n_envs, np.float32)}
        other = {"action": np.zeros((n_envs, 1), int), "reward": rng.random(n_envs), "episode_id": episodes}
        yield {"obs": obs, "next_obs": rows(), **flags, **other}
        stacks = [[frame()] * 3 if end else stack for stack, end in zip(stacks, ended, strict=True)]
        episodes = episodes + n_envs * ended


@given(
    st.sampled_from([IMAGES, MIXED]), st.integers(1, 25), st.integers(1, 3), st.sampled_from([0, 0.2, 1]), st.booleans()
)
def test_rows_come_back_as_they_were_put_through_wrapping_and_saving(space, capacity, n_envs, ending, unrelated):
    layout, rng = layout_of(space), np.random.default_rng(capacity)
    once, whole = (Replay(replace(layout, frame_stack=frames), capacity=capacity, n_step=2) for frames in (3, 1))
    for i, rows in enumerate(steps(layout.spaces.observation, n_envs, 30, ending, rng)):
        if unrelated:  # as a learner's `finish_piece` or a data set may give
            rows["obs"] = rng.permuted(rows["obs"])
        once.add(rows)
        whole.add(rows)
        if i % 11 == 5:
            saved, once = once.state_dict(), Replay(layout, capacity=capacity, n_step=2)
            once.load_state_dict(saved)
        ours, expected = (buffer.sample({"index": np.arange(whole.size)}) for buffer in (once, whole))
        assert all(np.array_equal(ours[name], expected[name]) for name in expected)


def test_each_frame_is_stored_once_and_overwritten_ones_are_reused():
    layout = layout_of(IMAGES)
    buffer = Replay(layout, capacity=200)
    for rows in steps(layout.spaces.observation, 2, 100, 0.02, np.random.default_rng(0)):
        buffer.add(rows)
    saved = buffer.state_dict()["columns"]
    assert len(saved["frames"]) == 200 + len(set(saved["episode_id"]))
    for rows in steps(layout.spaces.observation, 2, 1000, 0.02, np.random.default_rng(1)):
        buffer.add(rows)
    assert len(buffer.state_dict()["columns"]["frames"]) < 230


def test_a_million_atari_steps_need_under_8_gb_and_a_buffer_that_cannot_fit_gets_its_estimate():
    layout = layout_of(spaces.Box(0, 255, (4, 84, 84), np.uint8), frames=4)
    assert 84 * 84 * 1e6 < FrameTable.bytes_for(10**6, layout) < 8e9
    with pytest.raises(RequestError, match=r"would need 75,6\d\d.\d GB"):
        Replay(layout, capacity=10**10)
    with pytest.raises(RequestError, match="Stacked images stay on the host"):
        Replay(layout, capacity=10, device="cuda")
