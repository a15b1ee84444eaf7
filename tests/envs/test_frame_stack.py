import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import rlexp
from rlexp.cli.main import main
from rlexp.envs import FrameStack
from tests.support.probes import Successor, probe
from tests.support.running import small, train
from tests.support.stopping import LOGGED, assert_same_run, stop_at


def test_frames_are_oldest_first_and_copied_and_an_episode_begins_with_its_own_first():
    env = FrameStack(Successor(vector=True, reuse=True), 3)
    env.unwrapped.start = lambda: 0
    for _ in range(2):
        first = env.reset()[0]
        later = [env.step(action)[0] for action in (1, 0)]
        assert [stack.argmax(1).tolist() for stack in (first, *later)] == [[0, 0, 0], [0, 0, 2], [0, 2, 2]]


@pytest.mark.parametrize(
    ("shape", "channels_first"),
    [((6, 8, 3), (2, 0, 1)), ((3, 6, 8), (0, 1, 2)), ((32, 40), (0, 1)), ((2, 32, 40, 3), (0, 3, 1, 2))],
)
def test_images_are_joined_along_their_channels(shape, channels_first):
    images = np.random.default_rng(0).integers(256, size=(2, *shape), dtype=np.uint8)
    space, shown = spaces.Box(0, 255, shape, np.uint8), iter(images)
    env = FrameStack(gymnasium.wrappers.TransformObservation(Successor(), lambda _: next(shown), space), 2)
    env.reset(seed=0)
    stack, planes = env.step(0)[0], np.stack([image.transpose(channels_first) for image in images])
    assert env.observation_space.contains(stack) and np.array_equal(stack, planes.reshape(-1, *planes.shape[-2:]))


def test_stacked_images_beside_vectors_resume_exactly_in_a_prioritised_buffer():
    words = [*small("td3"), *LOGGED, *probe("Spaces", case="image_and_vector"), "env.frame_stack=2", "steps=44"]
    words += ["buffer=prioritized", "buffer.capacity=25", "buffer.n_step=2", "algo.batch_size=4", "algo.train_freq=3"]
    train(*words, "out=unbroken")
    stop_at([32], *words)
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")


@pytest.mark.parametrize("backend", ["rlexp", "sb3"])
def test_a_stacked_policy_is_scored_loaded_and_exported(backend):
    train(*small("dqn"), "env.frame_stack=3", "env.clip_reward=true", "steps=40", f"backend={backend}", "out=run")
    assert main(["eval", "run", "env=CartPole", "episodes=1"]) == 0
    assert main(["export", "run", "format=onnx", "out=policy.onnx"]) == 0
    obs, policy = rlexp.load_env("run").reset(seed=0)[0], rlexp.load_policy("run")
    assert onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": obs[None]})[0] == [policy(obs)]
    with pytest.raises(ValueError, match=r"shape \(4,\)"):
        policy(obs[-1])
