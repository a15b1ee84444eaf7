"""The workspace against real offline runs, and its saving against a stand-in server on loopback."""

import json
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
import wandb
import yaml
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

from rlexp.cli.main import main
from tests.loggers.test_wandb import attempts
from tests.support.running import ROOT, small, train
from tests.support.wandb_server import Handler

SCORED = ["eval.every_steps=100", "eval.episodes=1", "test.episodes=1", "log.every_steps=50", "engine=eager"]


@pytest.fixture(autouse=True)
def _a_fresh_client(monkeypatch):
    """The client reads the environment once, and keeps a service running."""
    monkeypatch.setenv("WANDB_SILENT", "true")
    wandb.teardown()
    yield
    wandb.teardown()


class StandIn(Handler):
    """Answers the few GraphQL operations that saving a view makes."""

    def do_POST(self):
        request = json.loads(self._body())
        answer = {"data": {"viewer": {"id": "1", "entity": "my-team", "username": "me"}}}
        if "upsertView" in request["query"]:
            self.server.saved.append(view := request["variables"])
            answer = {"data": {"upsertView": {"view": {"id": "1", "name": view["name"]}, "inserted": True}}}
            if view["projectName"] == "absent":
                answer = {"data": None, "errors": [{"message": "project not found"}]}
        self._answer(answer)


@pytest.fixture
def server(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandIn) as running:
        running.saved = []
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.delenv("WANDB_MODE")
        yield running
        wandb.teardown()
        running.shutdown()


def written_specification():
    assert main(["dashboard", "out=view.json"]) == 0
    return json.loads(Path("view.json").read_text())


def plots(specification):
    sections = specification["section"]["panelBankConfig"]["sections"]
    return [panel["config"] for section in sections for panel in section["panels"]]


def test_every_metric_that_it_names_is_in_a_real_run():
    logged = set()
    for algo in ("dqn", "sac", "ppo", "reinforce"):
        (run,) = attempts(train(*small(algo), *SCORED, "logger=wandb").folder)
        assert run.run.run_group
        logged |= {key for row in run.rows for key in row} | set(run.summary)
    specification = written_specification()
    named = {name for plot in plots(specification) for name in [*plot["metrics"], plot.get("xAxis", "global_step")]}
    assert {"eval/mean_reward", "train/critic_loss", "time/fps", "test_return_mean"} <= named <= logged
    assert {plot["groupBy"] for plot in plots(specification)} == {"group"}
    assert specification["section"]["runSets"][0]["grouping"] == [{"section": "run", "name": "group"}]


def test_it_saves_what_it_shows(server, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    shown = written_specification()
    assert main(["dashboard", "save=false"]) == 0
    assert "eval/mean_reward" in capsys.readouterr().out
    assert not server.saved
    assert main(["dashboard", "project=mine"]) == 0
    (view,) = server.saved
    assert (view["entityName"], view["projectName"], view["displayName"]) == ("my-team", "mine", "rlexp")
    assert plots(json.loads(view["spec"])) == plots(shown)
    assert "/my-team/mine?nw=" in capsys.readouterr().out

    assert main(["dashboard", "project=absent", "entity=theirs"]) == 1
    assert server.saved[-1]["entityName"] == "theirs"
    assert "project not found" in capsys.readouterr().err


def test_with_no_login_it_explains_and_never_prompts(server, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert main(["dashboard"]) == 2
    assert "Run `wandb login`" in capsys.readouterr().err
    assert not server.saved


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("entity=me", "WANDB_MODE=offline"),
        ("project=team/mine", "A team goes in entity="),
        ("projet=mine", "Did you mean project?"),
        ("save=maybe", "true or false"),
        ("out=taken.json", "exists already"),
    ],
)
def test_mistakes(word, message, capsys):
    Path("taken.json").write_text("mine")
    assert main(["dashboard", word]) == 2
    assert message in capsys.readouterr().err
    assert Path("taken.json").read_text() == "mine"


@pytest.mark.parametrize("end", [0, -1])
def test_the_agents_command_trains_and_logs_the_sweeps_metric(end, monkeypatch):
    sweep = yaml.safe_load((ROOT / "examples" / "wandb_sweep.yaml").read_text())
    ranges = {key: space.get("values") or [space["min"], space["max"]] for key, space in sweep["parameters"].items()}
    chosen = {key: {"value": values[end]} for key, values in ranges.items()}
    macros = {"${program}": [sweep["program"]]}
    macros["${args_no_hyphens}"] = create_sweep_command_args({"args": chosen})["args_no_hyphens"]
    program, *arguments = [word for item in sweep["command"] for word in macros.get(item, [item])]
    Path("chosen.yaml").write_text(yaml.safe_dump({"wandb_version": 1} | chosen))
    for name, value in {"SWEEP_ID": "sweep1", "RUN_ID": f"agent{end}", "SWEEP_PARAM_PATH": "chosen.yaml"}.items():
        monkeypatch.setenv(f"WANDB_{name}", value)

    assert program == "rlexp"
    assert (
        main([*arguments, "steps=32", "env.n_envs=1", "algo.n_steps=16", "algo.batch_size=16", *SCORED, "out=run"]) == 0
    )
    (run,) = attempts("run")
    assert (run.run.run_id, run.run.sweep_id) == (f"agent{end}", "sweep1")
    assert sweep["metric"]["name"] in run.rows[-1] and run.summary["updates"] > 0
    saved = yaml.safe_load(Path("run/config.yaml").read_text())["algo"]
    assert {key: {"value": saved[key.removeprefix("algo.")]} for key in chosen} == chosen
