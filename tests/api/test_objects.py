"""Keywords, and the objects other than environments that a run takes."""

import signal
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import rlexp
from rlexp import RequestError
from rlexp.cli.main import main
from rlexp.config.keywords import Words
from rlexp.config.library import read_config
from rlexp.config.overrides import values_of
from rlexp.core.imports import with_tuples
from rlexp.learners.ppo import PPO
from tests.run.test_manual import examples
from tests.support.encoders import Everything
from tests.support.running import same_weights, weights
from tests.support.tiny import SHORT, UNTIMED, Walk, tiny

OBS = np.float32([0.5, 1])


def config(result):
    return read_config(result.folder / "config.yaml")


def local_encoder():
    class Wide(nn.Linear):
        def __init__(self, space, width=3):
            super().__init__(space.shape[0], width)

    return Wide


def test_keywords_mappings_and_text_give_the_same_run():
    typed = tiny("ppo", "env=CartPole", "algo.gamma=0.5", "algo.activation=elu", "algo.net_arch=[4,4]", "seed=3")
    given = tiny("ppo", {"algo": {"gamma": np.float32(0.5), "net_arch": (4, 4)}}, env="CartPole", seed=np.int64(3),
                 algo__activation=nn.ELU)  # fmt: skip
    assert config(given) == config(typed) and given.live_objects == {}


@pytest.mark.parametrize(
    "value", ["007", "a, b", "it's", "null", "", "ü (1)", "x\\", 1e-5, None, (1, (2, "a")), [{"a": (1,)}], {1: 2}, {}]
)
def test_an_argument_arrives_as_it_was_given(value):
    given = Words([], {"env__kwargs__x": [value]})
    with rlexp.core.live.using(given.objects):
        assert with_tuples(values_of(given.words)["env.kwargs.x"]) == [value]


def test_text_is_not_interpolated():
    assert tiny(env=Walk, out=Path("${seed} a,b")).folder == Path("${seed} a,b")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rate": 1e-3}, "Did you mean algo.learning_rate"),
        ({"algo__gamma": 2}, "algo.gamma must be"),
        ({"algo__gamma": object()}, "algo.gamma must be"),
        ({"out": object()}, "out takes a plain value"),
        ({"callbacks": [object()]}, "callbacks.0 must be a rlexp.run.callbacks.Callback"),
        ({"learner": Walk}, "must name a subclass of Learner"),
        ({"encoder": partial(local_encoder(), widht=2)}, "Unknown key widht.*Did you mean width"),
    ],
)
def test_bad_values_meet_the_commands_checks(settings, message):
    with pytest.raises(RequestError, match=message):
        tiny(env=Walk, **settings)


def test_an_object_is_no_override():
    with pytest.raises(RequestError, match="Pass an object by its keyword"):
        rlexp.train("algo=ppo", Walk())


def test_a_run_says_what_it_cannot_repeat_and_takes_it_again(new_session, capsys):
    wide, made = local_encoder(), []

    class Counter(rlexp.Callback):
        def __init__(self):
            self.count = 0
            made.append(self)

        def on_step(self, run, step):
            self.count += 1
            if run.progress.steps == 20 and len(made) == 2:
                signal.raise_signal(signal.SIGINT)

        def state_dict(self):
            return {"count": self.count}

        def load_state_dict(self, state):
            self.count = state["count"]

    def objects():
        return {"env": Walk, "encoder": partial(wide, width=5), "callbacks": [Counter()]}

    whole = tiny(**objects(), log__verbose=1)
    assert "config.yaml cannot repeat what came from Python: encoder=Wide, callbacks.0=Counter, env=Walk" in (
        capsys.readouterr().out
    )
    assert whole.live_objects == {"env": "Walk", "algo.encoder": "Wide", "callbacks.0": "Counter"}
    assert config(whole)["algo"]["encoder"] == {"_target_": "<live algo.encoder Wide>", "width": 5}
    with pytest.raises(rlexp.Interrupted, match=r"To continue: rlexp.resume\('half'\)"):
        tiny(**objects(), out="half")
    action = rlexp.load_policy(whole)(OBS)

    new_session()
    for command in (["resume", "half"], ["half/config.yaml"]):
        assert main(command) == 2
        assert "encoder=Wide, callbacks.0=Counter, env=Walk." in capsys.readouterr().err
    with pytest.raises(RequestError, match=r"no file holds: encoder=Wide\."):
        rlexp.load_policy(whole, trust=True)
    assert same_weights(rlexp.resume("half", **objects()), whole) and made[-1].count == 32
    assert rlexp.load_policy(whole, encoder=wide)(OBS) == action
    assert rlexp.evaluate(whole, **objects(), episodes=2).mean == 5
    assert rlexp.export(whole, "policy.onnx", encoder=wide).stat().st_size
    written = {path.suffix for path in Path("half").rglob("*.*") if "code" not in path.parts}
    assert written <= {".yaml", ".json", ".csv", ".log", ".safetensors", ""}


def test_a_class_in_a_module_is_saved_by_name_and_vouches_for_itself(new_session):
    result = tiny(env="CartPole", encoder=Everything)
    assert config(result)["algo"]["encoder"] == {"_target_": "tests.support.encoders.Everything"}
    assert result.live_objects == {}
    new_session()
    with pytest.raises(RequestError, match="trust"):
        rlexp.load_policy(result)
    assert rlexp.load_policy(result, encoder=Everything)(np.zeros(4)) in (0, 1)


def test_an_encoder_that_is_built_already_is_copied_with_its_weights():
    encoder = nn.Sequential(nn.Linear(2, 3).requires_grad_(False), nn.Linear(3, 3))
    before = [weight.clone() for weight in encoder.parameters()]
    trained = weights(tiny(env=Walk, encoder=encoder))
    assert np.array_equal(trained["actor/encoder.whole.0.weight"], before[0])
    assert not np.array_equal(trained["actor/encoder.whole.1.weight"], before[2].detach())
    assert all(map(torch.equal, encoder.parameters(), before))


def test_a_subclass_of_a_learner_takes_its_parents_settings_and_its_own():
    class Scaled(PPO):
        def __init__(self, spaces, *, scale: float, **settings):
            super().__init__(spaces, **settings)
            self.scale = scale

        def report(self, state):
            return {"scale": torch.tensor(self.scale)}

    sizes = {"algo.n_steps": 16, "algo.batch_size": 16, "algo.scale": 0.25, "algo.learning_rate": lambda left: 0.125}
    result = rlexp.train(SHORT, UNTIMED, sizes, algo=Scaled, env=Walk)
    last = result.progress.iloc[-1]
    assert (result.algo, last["train/scale"], last["train/learning_rate"]) == ("ppo", 0.25, 0.125)


def test_a_learner_from_a_notebook_needs_no_file_and_brings_its_network(new_session):
    exec(next(code for code in examples("extending.md", "python") if "class ExpectedSarsa" in code),
         cell := {"__name__": "__main__"})  # fmt: skip
    learner = cell["ExpectedSarsa"]
    result = tiny("dqn", {"algo.target_epsilon": 0.1}, env=Walk, learner=learner)
    assert "bootstrap" not in config(result)["algo"]
    with pytest.raises(RequestError, match=r"Unknown key algo\.dueling"):
        tiny("dqn", {"algo.target_epsilon": 0.1, "algo.dueling": True}, env=Walk, learner=learner)
    with pytest.raises(RequestError, match='algo="dqn", learner=ExpectedSarsa'):
        rlexp.train(algo=learner, env=Walk)
    new_session()
    with pytest.raises(RequestError, match="learner=ExpectedSarsa"):
        rlexp.load_policy(result)
    policy = rlexp.load_policy(result, learner=learner)
    assert policy.q_values(OBS).argmax() - 1 == policy(OBS)
    assert rlexp.resume(result, env=Walk, learner=learner, steps=40).steps == 40


def test_a_dataframe_of_prices_is_its_file_in_any_layout():
    days = pd.date_range("2024-01-01", periods=9)
    wide = pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (9, 2)), days, ["AAA", "BBB"])
    wide.to_csv("prices.csv", index_label="Date")
    long = wide.stack().rename_axis(["date", "ticker"]).rename("close").reset_index().sample(frac=1, random_state=0)
    of_yfinance = pd.concat({"Close": wide, "Open": wide + 1}, axis=1, names=["Price", "Ticker"])
    from_file = tiny(env="Trading", prices=Path("prices.csv"))
    for frame in (wide, long, of_yfinance):
        assert same_weights(tiny(env="Trading", prices=frame), from_file)
    with pytest.raises(RequestError, match=r"DataFrame of prices.*must be above 0"):
        tiny(env="Trading", prices=wide - 1.5)
    with pytest.raises(RequestError, match="a CSV file or a DataFrame, not a ndarray"):
        tiny(env="Trading", prices=wide.to_numpy())


def test_arrays_are_a_data_set_as_their_file_is():
    rng = np.random.default_rng(0)
    arrays = {"observations": rng.normal(size=(16, 2)), "actions": rng.integers(-1, 2, 16)}
    np.savez("steps.npz", **arrays)
    clone = partial(rlexp.train, SHORT, UNTIMED, algo="bc", env=Walk, steps=0, algo__n_epochs=2, algo__batch_size=8)
    result = clone(dataset={"observations": torch.tensor(arrays["observations"]), "actions": list(arrays["actions"])})
    assert same_weights(result, clone(dataset="steps.npz")) and result.live_objects["dataset"] == "dict"
    assert result.plot().axes[0].get_xlabel() == "updates"
    for dataset, message in [(arrays | {"actions": np.full(16, 2)}, "lie outside"), (np.ones(3), "mapping of arrays")]:
        with pytest.raises(RequestError, match=message):
            clone(dataset=dataset)


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("sac", {"env__vector": "tensor"}),
        ("sac", {"env__vector": "tensor", "algo__use_sde": True}),
        ("sac", {"env__vector": "sync"}),
        ("ppo", {"env__vector": "tensor", "backend": "sb3"}),
    ],
)
def test_a_steps_action_is_in_the_environments_units(algo, settings):
    steps = []

    class Keep(rlexp.Callback):
        def on_step(self, run, step):
            steps.append((step.obs[0], step.action[0, 0], step.reward[0]))

    tiny(algo, env="Pendulum", callbacks=Keep(), test__episodes=0, **settings)
    costs = [np.arctan2(obs[1], obs[0]) ** 2 + 0.1 * obs[2] ** 2 + 0.001 * min(u**2, 4) for obs, u, _ in steps]
    np.testing.assert_allclose(costs, [-reward for *_, reward in steps], atol=2e-5)


def test_a_batchs_step_has_the_action_of_each_row_that_moved():
    class Check(rlexp.Callback):
        rows = 0

        def on_step(self, run, step):
            np.testing.assert_allclose(step.next_obs[:, 0] - step.obs[:, 0], step.action[:, 0] - 1, atol=1e-6)
            self.rows += len(step.action)

    from gymnasium.vector import SyncVectorEnv
    from gymnasium.wrappers import TimeLimit

    result = tiny(env=SyncVectorEnv([Walk, lambda: TimeLimit(Walk(), 2)]), callbacks=(check := Check()))
    assert check.rows == result.steps


@pytest.mark.parametrize("made", [Walk, partial(partial, Walk), lambda pay: lambda: Walk(pay)])
def test_a_report_warns_of_unlike_objects_that_have_one_name(made, monkeypatch):
    monkeypatch.setattr("rlexp.study.report.static.save_figure", lambda figure, folder: None)
    runs = [tiny(env=made(pay=pay), seed=seed) for seed, pay in enumerate([1.0, 1.0, 10.0])]
    alike, unlike = (" ".join(rlexp.report(*runs[:count]).warnings) for count in (2, 3))
    assert "from Python" not in alike and "they differ in env's pay" in unlike


def test_a_scripts_classes_are_taken_again_when_they_are_imported_from_it(new_session, monkeypatch):
    code = "import torch, rlexp.learners.ppo as ppo\nclass Mine(ppo.PPO): ...\nclass Wide(torch.nn.Linear):\n"
    Path("my_script.py").write_text(code := f"{code}    def __init__(self, space): super().__init__(2, 3)")
    exec(code, script := {"__name__": "__main__"})
    result = tiny(env=Walk, learner=script["Mine"], encoder=script["Wide"])
    new_session(), monkeypatch.syspath_prepend(Path.cwd())
    from my_script import Mine, Wide

    assert rlexp.load_policy(result.folder / "final.safetensors", encoder=Wide)(OBS) in (-1, 0, 1)
    assert rlexp.resume(result, algo=Mine, env=Walk, encoder=Wide, steps=48).steps == 48


def test_habits_from_stable_baselines3_are_pointed_out(capsys):
    class Theirs(rlexp.Callback):
        def _on_step(self): ...

    with pytest.raises(RequestError, match="Did you mean callbacks"):
        tiny(env=Walk, callback=Theirs())
    tiny(env=Walk, callbacks=Theirs())
    assert "Theirs._on_step is no hook of rlexp's, and is never called. Name it on_step." in capsys.readouterr().err
    assert Words([], {"seed": (0, 1), "algo__net_arch": (4, 4)}, True).words == ["seed=0,1", "algo.net_arch=[4,4]"]
