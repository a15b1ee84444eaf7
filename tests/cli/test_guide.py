import json
import re
import shlex
from pathlib import Path

from tests.support.running import ROOT, command


def test_the_guide_to_your_own_algorithm_works_as_written():
    guide = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", guide, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    for line in re.findall(r"^rlexp (.*)", guide, re.MULTILINE):
        result = command(*shlex.split(line))
        assert result.returncode == 0, result.stderr
    assert "mean_reward" in result.stdout
    summaries = {
        s["algo"]: s for s in (json.loads(path.read_text()) for path in Path("outputs").glob("*/summary.json"))
    }
    assert {name: s["engine"] for name, s in summaries.items()} == dict.fromkeys(
        ["fourier_dqn", "expected_sarsa"], "cpu_graph"
    )
    assert summaries["expected_sarsa"]["best_eval_return_mean"] > 80  # a random policy gets about 22
