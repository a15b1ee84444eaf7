"""Image encoders, and users' own."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

import rlexp
from rlexp.core.errors import RequestError
from rlexp.core.observations import ObservationCodec
from rlexp.nets.encoder import Encoder
from tests.support.probes import probe
from tests.support.running import small, train, weights
from tests.support.stopping import assert_same_run, stop_at

EVERYTHING = "algo.encoder._target_=tests.support.encoders.Everything"


def features(image):
    codec = ObservationCodec(spaces.Box(0, 255, image.shape, np.uint8))
    codec.encode(image, (rows := codec.rows(1))[0])
    assert rows.dtype == np.uint8
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        return Encoder(codec)(torch.from_numpy(rows))


def test_an_image_gives_the_same_features_however_its_axes_are_laid_out():
    planes = np.random.default_rng(0).integers(256, size=(6, 36, 40), dtype=np.uint8)
    frames = planes.reshape(2, 3, 36, 40)
    for image in (planes.transpose(1, 2, 0), frames, frames.transpose(0, 2, 3, 1)):
        assert torch.allclose(features(image), features(planes), atol=1e-6)
    assert torch.equal(features(planes[0]), features(planes[:1])) and features(planes).shape == (1, 512)
    assert not torch.allclose(features(planes[::-1]), features(planes), atol=1e-4)


@pytest.mark.parametrize(("algo", "shared"), [("sac", True), ("td3", False), ("ppo", False), ("ppg", False)])
@pytest.mark.one_in(4)
def test_a_frozen_part_keeps_its_weights_and_statistics_and_the_rest_trains(algo, shared):
    words = [*small(algo), EVERYTHING, "steps=48", "algo.optimizer=adamw"]
    words += [] if algo == "ppg" else [f"algo.share_encoder={shared}"]
    start, end = weights(train(*words, "steps=0").folder), weights(train(*words).folder)
    changed = {name for name in start if not np.array_equal(start[name], end[name])}
    assert {name for name in start if ".top." in name} <= changed and not [
        name for name in changed if ".trunk." in name
    ]
    assert sum(name.endswith("top.1.running_mean") for name in changed) == 2
    if shared:
        assert all(np.array_equal(end[name], end[name.replace("actor", "critic")]) for name in end if ".top." in name)


def test_batch_statistics_and_dropout_resume_exactly_and_the_policy_scores_as_it_did():
    words = [*small("dqn"), EVERYTHING, "steps=80", "test.episodes=2"]
    train(*words, "out=unbroken")
    stop_at([54], *words)
    rlexp.resume("stopped")
    assert_same_run("unbroken", "stopped")


def test_an_encoder_of_a_whole_dict_gets_each_part_in_its_shape():
    encoder = "algo.encoder._target_=tests.support.encoders.CameraAndJoints"
    result = train(*small("a2c"), *probe("Spaces", case="image_and_vector"), encoder, "steps=24", "engine=eager")
    assert result.updates and weights(result.folder)["actor/body.0.weight"].shape == (16, 2 + 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo.encoder.widht=3", "Unknown key widht in the encoder .* Did you mean width"),
        ("algo.encoder._target_=builtins.repr", "must be a torch.nn.Module, and is str"),
        ("algo.encoder._target_=torch.nn.Identity env=FrozenLake", r"must give \(batch, features\).*int64 \(2,\)"),
        ("algo.batch_size=23", "Batch normalisation needs two rows"),
        ("backend=sb3", "no counterpart for algo.encoder"),
    ],
)
def test_mistakes(words, message):
    with pytest.raises(RequestError, match=message):
        train(*small("ppo"), EVERYTHING, *words.split())


class Shaped(torch.nn.Flatten):
    def __init__(self, space, kernel, widths):
        super().__init__()
        Shaped.given = kernel, widths


def test_an_encoder_takes_a_tuple_in_training_and_when_it_is_loaded():
    encoder = f"algo.encoder={{_target_:{__name__}.Shaped,kernel:{{_tuple_:[3,3]}},widths:[8]}}"
    train(*small("a2c"), "engine=eager", "steps=24", encoder, "out=run")
    assert Shaped.given == ((3, 3), [8])
    del Shaped.given
    rlexp.load_policy("run", trust=True)
    assert Shaped.given == ((3, 3), [8])
