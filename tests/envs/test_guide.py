import re
import shlex
from pathlib import Path

from tests.support import forks
from tests.support.running import ROOT, rows


def test_the_guide_to_your_own_environment_works_as_written(monkeypatch):
    page = (ROOT / "docs" / "environments.md").read_text(encoding="utf-8")
    Path("conf/env").mkdir(parents=True)
    for name in ("thermostat.py", "conf/env/Thermostat.yaml"):
        Path(name).write_text(page.split(f"`{name}`:\n\n```")[1].split("```")[0].partition("\n")[2], encoding="utf-8")
    printed = [forks.run(*shlex.split(line)) for line in re.findall(r"^rlexp (.*)", page, re.MULTILINE)]
    assert len(printed) == 2 and "success_rate" in printed[1]
    logged = rows("heating")
    assert {"rollout/energy", "rollout/success_rate", "rollout/violation", "environment/error"} <= set(logged[-1])
    assert {"eval/energy", "eval/success_rate", "eval/violation", "eval/error"} <= set(logged[-1])
    assert logged[-1]["test/success_rate"] >= 0.9
    monkeypatch.syspath_prepend(Path.cwd())
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[1], found := {})
    assert found["truncated"] and found["info"]["is_success"]
