import json
import signal
import subprocess
from pathlib import Path

import optuna
import pytest

import rlexp
from rlexp.cli.main import main
from rlexp.config.composition import Composed
from rlexp.config.library import read_config
from rlexp.config.request import Request
from rlexp.config.search_space import search_space
from rlexp.study.launchers import Task
from rlexp.study.search.pruning import is_behind
from rlexp.study.search.trial import Trial
from tests.config.test_composition import write
from tests.support.parts import plan_of
from tests.support.probes import probe
from tests.support.running import ALGOS, COMMAND, same_weights, small
from tests.support.sweeping import is_training, wait_until

# A table that learns the task at once, unless its rate is 0.
TASK = ["algo=q_table", *probe("Match"), "steps=400", "test.episodes=20", "eval.episodes=20", "algo.learning_rate=0"]
SEARCH = ["search", *TASK, "search.space=none", "search.seeds=1", "search.confirm_seeds=0", "jobs=2", "out=root"]


def record(root="root"):
    return json.loads(Path(root, "search.json").read_text())


def trials(storage="sqlite:///root/study.db"):
    return optuna.load_study(study_name=None, storage=storage).trials


def test_a_grid_that_the_trials_can_cover_is_covered():
    assert main([*SEARCH, "algo.learning_rate=0.1,0.2,0.3", "algo.gamma=0.8,0.9", "search.trials=6"]) == 0
    assert len({tuple(trial.params.values()) for trial in trials()}) == 6


def test_a_search_finds_what_learns_and_checks_it_on_fresh_seeds(capsys):
    more = ["search.seeds=2", "search.trials=3", "search.confirm_seeds=2"]
    assert main([*SEARCH, "algo.learning_rate=tag(log,interval(0.1,0.9))", *more]) == 0
    found = record()
    assert found["trials"]["complete"] == 3 and found["best"]["score"] == 1
    assert found["confirmation"]["best"] == [1, 1] and max(found["confirmation"]["start"]) < 1
    searched, fresh = ({path.name for path in Path("root", part).glob("*/*")} for part in ("trials", "confirmation"))
    assert (searched, fresh) == ({"seed-1000", "seed-1001"}, {"seed-1002", "seed-1003"})
    assert "The best on fresh seeds: mean 1.0" in capsys.readouterr().out
    winner = Path(f"root/trials/{found['best']['trial']:04d}/seed-1000")
    assert same_weights(winner, rlexp.train("root/best.yaml", "seed=1000").folder)


def test_a_trial_that_diverges_does_not_end_the_search(capsys):
    Path("my_search.py").write_text(
        "from rlexp.run.callbacks import Callback\n"
        "class Spoil(Callback):\n"
        "    def on_step(self, run, step):\n"
        "        if run.folder.parent.name == '0001':\n"
        "            step.reward[:] = float('nan')\n"
    )
    assert (
        main([*SEARCH, "algo.learning_rate=interval(0.1,0.9)", "search.trials=5", "callbacks=[my_search.Spoil]"]) == 0
    )
    assert [trial.state.name for trial in trials()] == ["COMPLETE", "FAIL", "COMPLETE", "COMPLETE", "COMPLETE"]
    assert "NaN" in capsys.readouterr().err


def test_a_hopeless_trial_is_pruned_and_its_other_seeds_never_start():
    more = ["search.seeds=3", "search.startup_trials=1", "search.sampler=random", "search.trials=4", "jobs=1"]
    assert main([*SEARCH, "algo.learning_rate=0.5,0", *more]) == 0
    states = [(trial.params["algo.learning_rate"], trial.state.name) for trial in trials()]
    later = states[states.index(("0.5", "COMPLETE")) :]
    assert set(later) == {("0.5", "COMPLETE"), ("0", "PRUNED")}
    assert not Path(f"root/trials/{states.index(('0', 'PRUNED')):04d}/seed-1002").exists()


def test_evaluations_form_one_series_whichever_seed_is_ahead(tmp_path):
    tasks = [Task(name, tmp_path / name, tmp_path, 100, print) for name in "ab"]
    for task, rows in zip(tasks, ("10,\n12,1\n20,2\n30,3", "10,10\n20,20\n"), strict=True):
        task.folder.mkdir()
        (task.folder / "progress.csv").write_text(f"time/total_timesteps,score\n{rows}")
    study = optuna.create_study()
    trial = Trial(study.ask(), [], tasks, "score")
    assert trial.report_progress() and not trial.report_progress()
    trial.scores[tasks[0]] = 4.0
    trial.report_progress()
    assert study.trials[0].intermediate_values == {0: 1, 1: 2, 9: 4, 10: 7, 11: 12}


@pytest.mark.parametrize(
    ("series", "pruned"),
    [
        ({2: 0}, False),  # too early
        ({3: 19}, True),
        ({3: 20}, False),  # a tie with the median
        ({9: 24}, True),  # a final test must be in the best quarter
        ({9: 25}, False),
        ({9: 99, 12: 0}, False),
        ({9: 99, 13: 19}, True),  # a good first seed is no shield
        ({9: 99, 19: 99, 25: 19}, True),
        ({33: 0}, False),  # no trial to compare with
    ],
)
def test_a_trial_can_fall_behind_on_any_seed(series, pruned):
    assert is_behind(series, [dict.fromkeys(range(30), value) for value in (10, 20, 30)]) is pruned


def test_a_trial_that_was_lucky_on_its_first_seed_is_pruned_on_its_second(capsys):
    Path("my_luck.py").write_text(
        "from rlexp.run.callbacks import Callback\n"
        "class Mislead(Callback):\n"
        "    def on_step(self, run, step):\n"
        "        if run.folder.parts[-2:] == ('0001', 'seed-1001'):\n"
        "            step.reward[:] *= -1\n"
    )
    more = ["search.seeds=3", "search.startup_trials=1", "search.trials=2", "jobs=1", "callbacks=[my_luck.Mislead]"]
    assert main([*SEARCH, "algo.learning_rate=0.5,0.6", *more]) == 0
    assert [trial.state.name for trial in trials()] == ["COMPLETE", "PRUNED"]
    assert "seed 2 of 3" in capsys.readouterr().out and not Path("root/trials/0001/seed-1002").exists()


@pytest.mark.filterwarnings("error:The reported value is ignored")
def test_a_stopped_search_continues_its_trials_and_can_be_extended(monkeypatch):
    Path("my_ending.py").write_text(
        "import os\nfrom rlexp.run.callbacks import Callback\n"
        "class EndIfTold(Callback):\n"
        "    def on_step(self, run, step):\n"
        "        return not os.path.exists('end')\n"
    )
    words = [*SEARCH, "algo.learning_rate=interval(0.1,0.9)", "search.trials=2", "steps=1e9", "log.every_steps=1000"]
    with subprocess.Popen([*COMMAND, *words, "callbacks=[my_ending.EndIfTold]"]) as search:
        wait_until(lambda: is_training("trials/0000/seed-1000") and is_training("trials/0001/seed-1000"))
        search.send_signal(signal.SIGTERM)
    assert search.returncode == 143 and [trial.state.name for trial in trials()] == ["RUNNING"] * 2
    Path("end").touch()
    # As if it had been stopped after its first evaluation, which it must not report a second time.
    study = optuna.load_study(study_name=None, storage="sqlite:///root/study.db")
    optuna.Trial(study, trials()[0]._trial_id).report(0.0, 0)
    monkeypatch.setattr(Trial, "_evaluations", lambda trial, task: {0: 0.0})
    assert main(["resume", "root", "steps=5"]) == 2
    assert main(["resume", "root", "search.trials=4"]) == 0
    assert [trial.state.name for trial in trials()] == ["COMPLETE"] * 4
    assert len({trial.params["algo.learning_rate"] for trial in trials()}) == 4
    assert "Resuming" in Path("root/trials/0000/seed-1000/run.log").read_text()


def test_machines_share_a_study_through_its_storage_which_is_not_written_down(monkeypatch, capsys):
    monkeypatch.setenv("STUDY", "sqlite:///secret.db")
    shared = [*SEARCH, "algo.learning_rate=interval(0.1,0.9)", "search.storage=${oc.env:STUDY}"]
    assert main([*shared, "search.trials=1"]) == main([*shared, "search.trials=3", "out=other"]) == 0
    assert len({trial.params["algo.learning_rate"] for trial in trials("sqlite:///secret.db")}) == 3
    assert sorted(path.name for path in Path("other/trials").iterdir()) == ["0001", "0002"]
    assert "secret" not in Path("root/search.json").read_text()
    assert main([*shared, "out=third", "steps=800"]) == 2 and "other settings" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "nothing to search"),
        ("seed=1,2", "Set search.seeds"),
        ("algo.gama=0.5,0.9", "Did you mean algo.gamma"),
        ("algo.gamma=2,3", "algo.gamma must be"),
        ("algo.gamma=tag(log,interval(0,1))", "above 0 on a log scale"),
        ("algo.gamma=0.5,0.9 search.trails=3", "Did you mean search.trials"),
        ("algo.gamma=0.5,0.9 search.trials=0", "search.trials must be"),
        ("algo.gamma=0.5,0.9 test.episodes=0", "test.episodes cannot be 0"),
        ("algo.gamma=0.5,0.9 search.storage=nonsense", "Cannot open search.storage"),
        ("search.space=mine", "Add conf/search/mine.yaml"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(words, message, tmp_path, capsys):
    assert main([*SEARCH, *words.split()]) == 2
    assert message in capsys.readouterr().err and not list(tmp_path.iterdir())


def space_of(*words, name=None):
    request = Request.of([], words)
    return search_space(request, name, Request.of([], [word for word in words if "," not in word]).compose().config)


@pytest.mark.parametrize("algo", ALGOS)
@pytest.mark.one_in(2)
def test_every_algorithm_has_a_space_whose_ends_are_valid(algo):
    space = space_of(f"algo={algo}", "env=CartPole", "preset=none")
    assert len(space) >= 4
    for end in (0, -1):
        plan_of(*small(algo), *(f"{key}={values.extremes()[end]}" for key, values in space.items()))


def test_the_user_may_hold_change_add_and_replace_dimensions():
    space = space_of(
        "algo=ppo", "env=CartPole", "preset=zoo", "algo.gamma=0.9", "algo.n_epochs=range(1,4)", "env.n_envs=2,4"
    )
    assert "algo.gamma" not in space and space["algo.n_epochs"].choices == ("1", "2", "3") and "env.n_envs" in space
    assert space["algo.learning_rate"].typed(0.00123456) == "lin_0.001235"  # as the preset's own is a schedule
    Path("conf/search").mkdir(parents=True)
    Path("conf/search/mine.yaml").write_text(
        "algo:\n  n_steps: int(tag(log, interval(8, 64)))\n  target_kl: [null, 0.1]\n"
    )
    space = space_of("algo=ppo", "env=CartPole", name="mine")
    assert space["algo.n_steps"].distribution() == optuna.distributions.IntDistribution(8, 64, log=True)
    assert space["algo.target_kl"].choices == ("null", "0.1")


ONE_TRIAL = [*SEARCH, "jobs=1", "algo.learning_rate=interval(0.1,0.9)", "search.trials=1", "resume=auto"]


def test_the_same_command_takes_up_a_search_of_a_release_with_fewer_keys(monkeypatch, capsys):
    resolved = Composed.resolved

    def with_fewer_keys(composed):
        composed = resolved(composed)
        del composed.config["env"]["frame_style"]
        return composed

    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Composed, "resolved", with_fewer_keys)
        assert main(ONE_TRIAL) == 0
    assert "frame_style" not in record()["start"]["env"]
    for other in ("env.frame_style=sb3", "search.seeds=2"):
        assert main([*ONE_TRIAL, other]) == 2
        assert "holds a different search" in capsys.readouterr().err
    assert main([*ONE_TRIAL, "search.trials=2"]) == 0
    assert record()["trials"]["complete"] == 2


@pytest.mark.parametrize("automatic", [False, True])
@pytest.mark.one_in(2)
def test_a_search_that_began_with_only_its_last_experiment_goes_on_so(automatic, capsys):
    write("conf/experiment/a.yaml", "algo: {gamma: 0.5}\n")
    write("conf/experiment/b.yaml", "log: {window: 7}\n")
    assert main([*ONE_TRIAL, "+experiment=b"]) == 0
    earlier = record()
    earlier["overrides"].insert(-1, "+experiment=a")
    Path("root/search.json").write_text(json.dumps(earlier))
    command = [*ONE_TRIAL, "+experiment=a", "+experiment=b"] if automatic else ["resume", "root"]
    for count in (2, 3):
        assert main([*command, f"search.trials={count}"]) == 0
        config = read_config(Path(f"root/trials/000{count - 1}/seed-1000/config.yaml"))
        assert (config["algo"]["gamma"], config["log"]["window"]) == (earlier["start"]["algo"]["gamma"], 7)
    assert "began with only the last of its experiments" in capsys.readouterr().err


@pytest.mark.parametrize("changed", ["algo: {gamma: 0.6}", "{algo: {gamma: 0.5}, env: {kwargs: {more: 1}}}"])
def test_a_search_whose_files_have_changed_does_not_go_on(changed, capsys):
    write("conf/experiment/a.yaml", "algo: {gamma: 0.5}\n")
    assert main([*ONE_TRIAL, "+experiment=a"]) == 0
    write("conf/experiment/a.yaml", changed)
    for command in (["resume", "root"], [*ONE_TRIAL, "+experiment=a"]):
        assert main(command) == 2
        assert "The config files have changed" in capsys.readouterr().err
