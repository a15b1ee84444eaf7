import json
from pathlib import Path

from tests.support.pages import commands, write_files
from tests.support.running import command


def test_the_guide_to_your_own_algorithm_works_as_written():
    write_files("extending.md")
    for words in commands("extending.md"):
        result = command(*words)
        assert result.returncode == 0, result.stderr
    assert "mean_reward" in result.stdout
    summaries = {
        s["algo"]: s for s in (json.loads(path.read_text()) for path in Path("outputs").glob("*/summary.json"))
    }
    assert {name: s["engine"] for name, s in summaries.items()} == dict.fromkeys(
        ["fourier_dqn", "expected_sarsa"], "cpu_graph"
    )
    assert summaries["expected_sarsa"]["best_eval_return_mean"] > 80  # a random policy gets about 22
