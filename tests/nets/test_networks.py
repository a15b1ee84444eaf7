import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import nn

import rlexp
from rlexp.core.env_spaces import Spaces
from rlexp.core.errors import RequestError
from rlexp.nets import Architecture
from rlexp.nets.distributions import Categorical, Gaussian
from rlexp.nets.q_network import QNetwork, QTable
from tests.support.probes import probe
from tests.support.running import small, train, weights

TASK = Spaces(spaces.Box(-1, 1, (4,)), spaces.Discrete(3))
reference = torch.distributions


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_gaussians_agree_with_pytorchs():
    first, second = Gaussian(torch.randn(5, 2), torch.randn(2)), Gaussian(torch.randn(5, 2), torch.randn(5, 2))
    theirs = [reference.Independent(reference.Normal(d.mean, d.log_std.exp()), 1) for d in (first, second)]
    action = torch.randn(5, 2)
    torch.testing.assert_close(first.log_prob(action), theirs[0].log_prob(action))
    torch.testing.assert_close(first.entropy(), theirs[0].entropy())
    torch.testing.assert_close(second.kl_from(first.snapshot()), reference.kl_divergence(*theirs))


def test_categoricals_agree_with_pytorchs_for_each_component():
    logits, action = torch.randn(2, 4, 5), torch.tensor([[0, 2], [1, 0], [1, 1], [0, 0]])
    first, second = (Categorical(each, [2, 3]) for each in logits)
    theirs = [[reference.Categorical(logits=part) for part in each.split([2, 3], 1)] for each in logits]
    torch.testing.assert_close(first.log_prob(action), sum(d.log_prob(action[:, i]) for i, d in enumerate(theirs[0])))
    torch.testing.assert_close(first.entropy(), sum(d.entropy() for d in theirs[0]))
    torch.testing.assert_close(second.kl_from(first.snapshot()), sum(map(reference.kl_divergence, *theirs)))


def test_gumbel_noise_samples_the_categorical():
    noise = torch.from_numpy(np.random.default_rng(0).gumbel(size=(20_000, 3)))
    drawn = Categorical(torch.tensor([[0.1, 0.3, 0.6]]).log().expand(20_000, 3), [3]).sample(noise)
    assert (drawn[:, 0].bincount() / 20_000).tolist() == pytest.approx([0.1, 0.3, 0.6], abs=0.01)


def test_dueling_centres_advantages_within_each_state():
    network, obs = QNetwork(TASK, Architecture([8]), atoms=2, dueling=True), torch.randn(5, 4)
    torch.testing.assert_close(network.outputs(obs).mean(1), network.value_head(network.body(obs)))
    torch.testing.assert_close(network.outputs(obs)[:1], network.outputs(obs[:1]))


def test_a_noisy_layer_follows_the_paper():
    network, obs = QNetwork(TASK, Architecture([]), noisy_std=0.5), torch.randn(2, 4)
    layer, noise = network.head, torch.tensor([4.0, -9, 1, 0, 1, -4, 0.25])
    inward, outward = torch.tensor([2.0, -3, 1, 0]), torch.tensor([1, -2, 0.5])
    assert (layer.weight_std == 0.25).all() and (layer.bias_std == 0.25).all() and layer.weight.abs().max() <= 0.5
    expected = obs @ (layer.weight + 0.25 * outward.outer(inward)).T + layer.bias + 0.25 * outward
    torch.testing.assert_close(network.outputs(obs, noise)[..., 0], expected)
    torch.testing.assert_close(network.outputs(obs)[..., 0], obs @ layer.weight.T + layer.bias)


def test_a_table_breaks_ties_at_random_only_while_exploring():
    table, obs = QTable(Spaces(spaces.Discrete(2), spaces.Discrete(3)), Architecture([])), torch.zeros(99, 1).long()
    table.table.data[0, 0] = 0.5
    assert set(table(obs).flatten().tolist()) == {1}
    assert set(table.explore(obs, torch.rand(99, 3)).flatten().tolist()) == {1, 2}


def test_each_network_may_have_its_own_widths():
    shapes = {
        name: array.shape
        for name, array in weights(train(*small("sac"), "algo.net_arch={pi:[5],qf:[7,6]}").folder).items()
    }
    assert (shapes["actor/body.0.weight"], shapes["critic/q.1.2.weight"]) == ((5, 3), (6, 7))
    with pytest.raises(RequestError, match="net_arch has no vf"):
        train(*small("ppo"), "algo.net_arch={pi:[5],qf:[7]}")


class Features(nn.Module):
    def __init__(self, space, width=6, extras=False):
        super().__init__()
        self.frozen = nn.Linear(space.shape[0], width).requires_grad_(False)
        self.trained = nn.Linear(width, width)
        self.extras = nn.Sequential(nn.BatchNorm1d(width), nn.Dropout(0.5)) if extras else nn.Identity()

    def forward(self, x):
        return self.extras(self.trained(self.frozen(x).relu()))


@pytest.fixture
def encoder(monkeypatch):
    monkeypatch.setattr("tests.support.probes.Features", Features, raising=False)
    return "{_target_:tests.support.probes.Features}"


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("algo", ["sac", "td3"])
@pytest.mark.one_in(2)
def test_a_users_encoder_is_captured_trained_and_shared_if_asked(algo, shared, encoder):
    overrides = [*small(algo), f"algo.encoder={encoder}", f"algo.share_encoder={shared}", "engine=cpu_graph"]
    start, end = weights(train(*overrides, "steps=0").folder), weights(train(*overrides).folder)
    assert (start["actor/encoder.whole.frozen.weight"] == end["actor/encoder.whole.frozen.weight"]).all()
    assert (start["actor/encoder.whole.trained.weight"] != end["actor/encoder.whole.trained.weight"]).any()
    assert (end["actor/encoder.whole.trained.weight"] == end["critic/encoder.whole.trained.weight"]).all() == shared


def test_batch_normalisation_and_dropout_are_captured_and_rest_while_acting(encoder):
    result = train(*small("dqn"), f"algo.encoder={encoder}", "algo.encoder.extras=true")
    assert result.engine == "cpu_graph"
    assert weights(result.folder)["q/encoder.whole.extras.0.num_batches_tracked"] == result.updates
    policy, observations = rlexp.load_policy(result.folder, trust=True), np.random.default_rng(0).normal(size=(30, 4))
    assert [policy(obs) for obs in observations] == [policy(obs) for obs in observations]


def test_an_encoder_for_one_key(encoder):
    overrides = [*small("ppo"), *probe("Spaces", case="nested")]
    assert weights(train(*overrides, f"algo.encoder={{b:{encoder}}}").folder)["actor/body.0.weight"].shape == (
        16,
        3 + 6,
    )
    with pytest.raises(RequestError, match=r"keys \['a.c', 'b'\]"):
        train(*overrides, f"algo.encoder={{z:{encoder}}}")
