import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rlexp
from rlexp.config.composition import compose
from rlexp.config.library import Library
from rlexp.config.overrides import parse, quoted
from rlexp.config.saved import config_text, resolve
from rlexp.core.errors import RequestError
from tests.support.parts import plan_of
from tests.support.running import rows, same_weights, small, train


def write(path, text, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, **{"encoding": "utf-8"} | options)
    return Path(path)


def config_of(words, file=None, folders=()):
    return resolve(compose(Library(folders), words.split(), file).config)


def own_preset(algo="sac", env="Pendulum", text="steps: 1\nseed: 1\nalgo: {gamma: 0.1}", kind="tuned"):
    write(f"conf/preset/{kind}/{algo}/{env}.yaml", f"# @package _global_\n{text}\n")


def test_later_wins_from_defaults_to_the_command_line():
    own_preset()
    write("conf/experiment/mine.yaml", "# @package _global_\nsteps: 2\nseed: 2\n")
    config = config_of("algo=sac env=Pendulum experiment=mine seed=3")
    assert (config["algo"]["tau"], config["algo"]["gamma"], config["steps"], config["seed"]) == (0.005, 0.1, 2, 3)
    assert config_of("algo=sac env=Pendulum preset=none")["algo"]["gamma"] == 0.99


def test_an_id_and_its_short_name_are_the_same_thing():
    assert config_of("algo=sac env=Pendulum-v1") == config_of("algo=sac env=Pendulum")
    assert config_of("algo=dqn env=CartPole-v0") == config_of("algo=dqn env=CartPole env.id=CartPole-v0")


@pytest.mark.parametrize("name", ["Foo-v0", "ALE/Pong-v5", "my.pkg:Foo-v0", "ale_py:ALE/Pong-v5"])
def test_any_id_needs_no_file(name):
    composed = compose(Library(), ["algo=ppo", f"env={name}"])
    assert composed.config["env"]["id"] == name
    assert ("zoo/ppo/Atari" if "ALE/" in name else "no tuned preset") in composed.preset_note


def test_a_variant_takes_its_parents_preset_unless_it_has_one():
    write("conf/algo/mine.yaml", "defaults: [double_dqn]\ndueling: true\n")
    own_preset("dqn", "Foo-v0", "steps: 1")
    composed = compose(Library(), ["algo=mine", "env=Foo-v0"])
    assert (composed.config["steps"], composed.preset_note) == (1, "preset tuned/dqn/Foo-v0")
    assert (composed.config["algo"]["parents"], composed.config["algo"]["dueling"]) == (["double_dqn", "dqn"], True)
    own_preset("mine", "Foo-v0", "steps: 2", kind="zoo")  # which tuned falls back to
    assert config_of("algo=mine env=Foo-v0")["steps"] == 2


def test_the_users_files_win_over_built_in_ones():
    write("conf/env/Pendulum.yaml", "id: Pendulum-v1\nn_envs: 3\n")
    write("other/env/Pendulum.yaml", "id: Pendulum-v1\nn_envs: 5\n")
    assert config_of("algo=sac env=Pendulum-v1")["env"]["n_envs"] == 3
    assert config_of("algo=sac env=Pendulum", folders=["other"])["env"]["n_envs"] == 5


def test_an_experiment_may_choose_groups():
    chosen = "[override /algo: dqn, override /env: CartPole-v1, override /buffer: prioritized, override /preset: none]"
    write("conf/experiment/mine.yaml", f"# @package _global_\ndefaults: {chosen}\n")
    assert config_of("experiment=mine") == config_of("algo=dqn env=CartPole buffer=prioritized preset=none")
    assert config_of("+experiment=mine algo=c51")["algo"]["name"] == "c51"


def test_parts_are_swapped_whole():
    algo = config_of("algo=rainbow env=CartPole algo/head=quantile algo/bootstrap=munchausen")["algo"]
    assert "v_min" not in algo and algo["n_quantiles"] and algo["bootstrap"]["alpha"] == 0.9
    assert config_of("algo=dqn_reg env=CartPole algo.loss._target_=my.Loss")["algo"]["loss"] == {"_target_": "my.Loss"}
    assert "average_reward" not in config_of("algo=avg_reward_dqn env=CartPole algo/average_reward=null")["algo"]


def test_hydras_syntax():
    words = "algo=sac env=Pendulum logger=[wandb,tensorboard] algo.learning_rate={start:1,end:0} env.kwargs.g=9"
    config = config_of(f"{words} +env.kwargs.h=1 ~env.kwargs.h eval.seed=${{seed}} seed=7 hydra.run.dir=here")
    assert list(config["logger"]) == ["wandb", "tensorboard"] and config["algo"]["learning_rate"] == {
        "start": 1,
        "end": 0,
    }
    assert (config["env"]["kwargs"], config["eval"]["seed"], config["out"]) == ({"g": 9}, 7, "here")


@pytest.mark.parametrize("path", ["résumé/run 1", "1e3", "a,b", "x=1", "[x]", "it's", "back\\"])
def test_a_path_is_taken_as_typed(path):
    assert compose(Library(), ["algo=sac", "env=Pendulum", f"out={path}"]).config["out"] == path


@pytest.mark.parametrize(
    "text", ["prices (1).csv", "prices(1).csv", "a (b, c)", "AAPL[2024].csv", "O'Neil.csv", "a{b}"]
)
def test_text_with_brackets_needs_only_the_shells_quotes(text):
    assert parse([f"env.kwargs.prices={text}"])[0].value() == text
    swept = parse([f"env.kwargs.prices={text},other.csv"], sweeping=True)[0]
    assert [parse([f"key={value}"])[0].value() for value in swept.sweep_string_iterator()] == [text, "other.csv"]


@pytest.mark.parametrize(
    "text", ["[2024] prices.csv", "rang(5)", "range(5", "(1, 2)", "[a (1).csv]", '"a" it\'s', "${a"]
)
def test_what_may_be_mistyped_syntax_is_refused_with_the_word_that_makes_it_text(text):
    with pytest.raises(RequestError, match="Cannot read") as error:
        parse([f"key={text}"], sweeping=True)
    assert parse(shlex.split(str(error.value).partition("is text: ")[2]))[0].value() == text


@pytest.mark.parametrize("value", [None, [None, "None", "a b", True, 1e-5], {"pi": [8], "name": "it's"}, "plain", 3])
def test_a_wandb_agents_values_arrive_as_they_were_chosen(value, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    assert parse([f"key={value}"])[0].value() == value


def test_experiments_and_loggers_that_are_added_all_count():
    write("conf/experiment/a.yaml", "defaults: [override /logger: wandb]\nsteps: 1\nseed: 1\n")
    write("conf/experiment/b.yaml", "seed: 2\n")
    for words in ("+experiment=a +experiment=b", "experiment=a +experiment=b", "experiment=[a,b]"):
        config = config_of(f"algo=sac env=Pendulum {words}")
        assert (config["steps"], config["seed"]) == (1, 2)
    assert config_of("algo=sac env=Pendulum +experiment=b +experiment=a")["seed"] == 1
    assert config_of("algo=sac env=Pendulum preset=none +experiment=a experiment=b")["steps"] == 100_000
    assert (
        config_of("", write("two.yaml", "defaults: [algo: sac, env: Pendulum, experiment: a, experiment: b]")) == config
    )

    for words in ("+logger=wandb", "logger=wandb", "experiment=a", "+logger=tensorboard +logger=wandb"):
        assert set(config_of(f"algo=sac env=Pendulum {words} +logger=tensorboard")["logger"]) == {
            "wandb",
            "tensorboard",
        }
    assert list(config_of("algo=sac env=Pendulum experiment=a logger=tensorboard")["logger"]) == ["tensorboard"]
    saved = write("saved.yaml", config_text(config_of("algo=sac env=Pendulum logger=wandb logger.wandb.project=mine")))
    loggers = config_of("+logger=tensorboard +logger=wandb", saved)["logger"]
    assert (set(loggers), loggers["wandb"]["project"]) == ({"wandb", "tensorboard"}, "mine")


@given(st.text("a '\"\\=,${}é1e.#:", max_size=8))
def test_text_survives_quoting_and_saving(text):
    assert parse([f"key={quoted(text)}"])[0].value() == text
    config = config_of("algo=sac env=Pendulum")
    config["env"]["kwargs"] = {"text": text}
    assert config_of("", write("saved.yaml", config_text(config))) == config


def test_counts_may_be_written_as_floats():
    write("conf/experiment/mine.yaml", "# @package _global_\nsteps: 1e3\nbuffer: {capacity: 1e3}\n")
    plan = plan_of("algo=dqn", "env=CartPole", "experiment=mine", "env.max_episode_steps=1e2")
    counts = [plan.settings.limits.steps, plan.make_buffer.keywords["capacity"], plan.env.max_episode_steps]
    assert counts == [1000, 1000, 100] and {type(count) for count in counts} == {int}


@pytest.mark.parametrize("value", ["1.5", "-1", "true", "nan", "many"])
@pytest.mark.parametrize("key", ["steps", "buffer.capacity", "env.max_episode_steps"])
def test_other_values_are_not_counts(key, value):
    with pytest.raises(RequestError, match=f"{key} must be a whole number"):
        plan_of("algo=dqn", "env=CartPole", f"{key}={value}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("algo=sacc", "no algo=sacc. Did you mean sac?"),
        ("env=Pendullum", "no environment Pendullum. Did you mean Pendulum"),
        ("env=LunarLander-v2", "LunarLander-v3"),
        ("env=../algo/ppo", "is not a name"),
        ("env=nowhere:Mine-v0", "needs the module nowhere"),
        ("env.kwargs.gg=1", "Unknown key gg in env.kwargs of Pendulum-v1. Did you mean g?"),
        ("env.wrappers=[gymnasium.wrappers.Nope]", "has no Nope"),
        ("preset=tund", "Did you mean tuned?"),
        ("logger=wanb", "Did you mean wandb?"),
        ("logger.wandb.project=x", "Choose it first, with logger=wandb"),
        ("logger=wandb logger.wandb.project=a/b", "logger.wandb.project must be"),
        ("stpes=1", "Unknown key stpes. Did you mean steps?"),
        ("+stpes=1", "Unknown key stpes. Did you mean steps?"),
        ("algo.learnig_rate=1", "Did you mean algo.learning_rate?"),
        ("+algo.learnig_rate=1", "Did you mean algo.learning_rate?"),
        ("+eval.episods=1", "Unknown key eval.episods"),
        ("eval.env.kwrgs={}", "Unknown key eval.env.kwrgs"),
        ("gamma=0.9", "Did you mean algo.gamma?"),
        ("algo.buffer_size=1000", "Here that is buffer.capacity"),
        ("algo.n_steps=3", "Here that is buffer.n_step"),
        ("algo.clip_range=0.1", "Unknown key algo.clip_range for algo=sac"),
        ("algo.gamma=1.5", "algo.gamma must be a number that is at least 0 and at most 1, not 1.5"),
        ("algo.learning_rate=-1", "algo.learning_rate must be a number of at least 0"),
        ("algo.max_grad_norm=None", "Write null for none"),
        ("algo.net_arch=64", "a list of layer widths"),
        ("algo.net_arch=64,64", "write a list as 'algo.net_arch=[64,64]'"),
        ("algo.net_arch.pi=[8]", "Replace it whole"),
        ("algo.net_arch=[64", "Cannot read algo.net_arch=[64"),
        ("env.kwargs.size=(8,8)", "tuples as {_tuple_:[1,2]}"),
        ("algo.activation=rel", "one of relu, tanh"),
        ("algo.ent_coef=auto_x", "auto_0.1"),
        ("algo.noise.type=pink", "one of none, gaussian, ornstein_uhlenbeck"),
        ("algo._target_=os.path", "must name a subclass of Learner"),
        ("algo=dqn algo.head=quantile", "chosen with a slash: algo/head=quantile"),
        ("algo/haed=quantile", "Did you mean algo/head?"),
        ("algo/head=quantile", "Unknown key algo.head for algo=sac"),
        ("buffer.lam=0.9", "Unknown key buffer.lam for algo=sac"),
        ("algo=ppo buffer=uniform", "use buffer=rollout"),
        ("~algo.tau", "algo.tau is missing"),
        ("seed=${nothing}", "Interpolation key 'nothing' not found"),
        ("device=gpu", "device must be auto, cpu, cuda"),
        ("engine=fast", "engine must be one of"),
        ("resume=auto", "Add out=FOLDER"),
        ("callbacks=[os.getcwd]", "subclass of Callback"),
        ("hydra/launcher=rai", "Did you mean ray?"),
        ("seed", "not of the form key=value"),
        ("missing.yaml", "Cannot read missing.yaml"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, message, tmp_path):
    with pytest.raises(RequestError) as error:
        train("algo=sac", "env=Pendulum", *words.split())
    assert message in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("words", "missing"), [("env=Pendulum", "an algorithm"), ("algo=sac", "an environment")])
def test_both_must_be_chosen(words, missing):
    with pytest.raises(RequestError, match=f"Choose {missing}"):
        rlexp.train(words)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "# @package _global_\nalgo:\n  gama: 1\n",
            r"Unknown key algo.gama for algo=sac in .*mine.yaml. Did you mean algo.gamma",
        ),
        ("stpes: 5\n", "Did you mean steps"),
        ("# @package _global_\nalgo: ppo\n", "override /algo"),
        ("# @package _global_\nalgo:\n\tgamma: 1\n", "line 3 is not valid YAML.*spaces"),
        ("# @package _global_\nseed: 1\nseed: 2\n", "duplicate key seed"),
        ("- 1\n", "must hold keys and values"),
        ("defaults: [mine]\n", "names itself"),
    ],
)
def test_a_mistake_in_a_file_names_the_file(text, message):
    write("conf/experiment/mine.yaml", text)
    with pytest.raises(RequestError, match=message):
        config_of("algo=sac env=Pendulum experiment=mine")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_editors_save_them(encoding, newline):
    write("conf/experiment/mine.yaml", "\n# @package _global_\n# réglé\nsteps: 5\n", encoding=encoding, newline=newline)
    assert config_of("algo=sac env=Pendulum experiment=mine")["steps"] == 5


@pytest.mark.parametrize(
    ("key", "written", "message"),
    [
        ("steps", "100.000", "two readings. Write 100 or 100000"),
        ("buffer.capacity", "50.000", "two readings. Write 50 or 50000"),
        *(("steps", written, "Write numbers as") for written in ("100,000", "1.000.000", "100 000")),
        *(("algo.gamma", written, "Write numbers as 0.98") for written in ("0,98", "9,8e-1")),
        ("algo.gamma", "'0.98'", "without quotes"),
    ],
)
def test_a_decimal_comma_or_a_thousands_separator_is_named(key, written, message):
    group, _, name = key.rpartition(".")
    line = f"{group}:\n  {name}: {written}" if group else f"{name}: {written}"
    write("conf/experiment/mine.yaml", f"# @package _global_\n{line}\n")
    for word in ("experiment=mine", f"{key}={written}"):
        with pytest.raises(RequestError, match=message):
            plan_of("algo=dqn", "env=CartPole", word)


def test_a_non_breaking_space_is_named():
    with pytest.raises(RequestError, match="non-breaking space"):
        config_of("", write("pasted.yaml", "algo:\xa0dqn\nenv: CartPole\n"))


def test_three_zeros_after_the_point_are_plain_where_no_count_is_meant():
    write("conf/experiment/mine.yaml", "# @package _global_\nalgo: {gamma: 1.000}\nenv: {kwargs: {steps: 2.000}}\n")
    config = config_of("algo=dqn env=CartPole experiment=mine")
    assert (config["algo"]["gamma"], config["env"]["kwargs"]["steps"]) == (1, 2)


def test_a_hand_written_file():
    expected = config_of("algo=dqn env=CartPole logger=tensorboard steps=5 algo.gamma=0.5")
    short = write("short.yaml", "algo: dqn\nenv: CartPole\nlogger: [tensorboard]\nsteps: 9\n")
    long = write(
        "long.yaml", "defaults: [algo: dqn, env: CartPole, logger: tensorboard]\nsteps: 5\nalgo: {gamma: 0.5}\n"
    )
    assert config_of("steps=5 algo.gamma=0.5", short) == config_of("", long) == expected


def test_a_saved_config_repeats_its_run_in_a_new_folder():
    first = train(*small("rainbow"), "algo.learning_rate=lin_0.01", "out=first")
    write("conf/algo/rainbow.yaml", "not: consulted\n")
    again = rlexp.train("first/config.yaml")
    assert again.folder.parent == Path("outputs") and same_weights(first.folder, again.folder)
    changed = rlexp.train("first/config.yaml", "steps=50", "buffer=uniform", "logger=tensorboard", "env=Acrobot")
    assert (changed.env, rows(changed.folder)[-1]["time/total_timesteps"]) == ("Acrobot-v1", 50)
    assert (changed.folder / "tensorboard").is_dir()
    with pytest.raises(RequestError, match="fixes its algo"):
        rlexp.train("first/config.yaml", "algo=dqn")


@pytest.mark.parametrize("word", ["env.info_keys.speed=max", "env.info_keys={speed:max}"])
def test_a_figure_can_be_added_to_those_of_a_file(word):
    write("conf/env/Mine.yaml", "id: Pendulum-v1\ninfo_keys: {profit: last, cost: sum}\n")
    config = compose(Library(), ["algo=sac", "env=Mine", word, "~env.info_keys.cost"]).config
    assert config["env"]["info_keys"] == {"profit": "last", "speed": "max"}
