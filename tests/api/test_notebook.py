"""The example notebook, in a real kernel."""

import json
import os
import signal
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell

from tests.support.running import ROOT

LEARNED = """
assert evaluation.mean > 0.7, evaluation  # the shortest walks give 0.8 on average
assert list(policy(observations)) == [0, 1] and saliency[0] > 5 * saliency[1], saliency
"""
INTERRUPTED = """
import time

class Waits(rlexp.Callback):
    def on_step(self, run, step):
        if run.progress.steps == 40:
            print("interrupt me", flush=True)
            while not run.signals.received:
                time.sleep(0.01)

small = {"algo.n_steps": 32, "algo.batch_size": 32, "algo.n_epochs": 1, "test.episodes": 1, "eval.episodes": 1}
rlexp.train(small, algo="ppo", env=Corridor, callbacks=[Waits()], steps=64, engine="eager", out="stopped")
"""


class Client(NotebookClient):
    """It keeps every display, and presses the notebook's stop button when asked."""

    displays = ()

    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            self.displays += (msg["content"]["data"]["text/html"],)
        if "interrupt me" in msg["content"].get("text", ""):
            os.kill(self.km.provisioner.pid, signal.SIGINT)
        return super().process_message(msg, cell, cell_index)


def test_it_learns_shows_its_progress_and_curve_and_survives_an_interrupt():
    notebook = nbformat.read(ROOT / "examples" / "notebook.ipynb", 4)
    trains = next(cell for cell in notebook.cells if "rlexp.train(" in cell.source)
    stopped = new_code_cell(INTERRUPTED, metadata={"tags": ["raises-exception"]})
    notebook.cells += [new_code_cell(LEARNED), stopped, new_code_cell('rlexp.resume("stopped")')]
    client = Client(notebook, timeout=600, resources={"metadata": {"path": os.getcwd()}})
    client.execute()

    assert any('<progress value="2560" max="2560"' in page for page in client.displays)
    shown = next(output for output in trains.outputs if output.output_type == "execute_result").data["text/html"]
    assert "2,560 steps, test return" in shown and "data:image/png" in shown
    (error,) = (output for output in stopped.outputs if output.output_type == "error")
    assert error.traceback == ["Interrupted: Interrupted at step 40. To continue: rlexp.resume('stopped')"]
    summary = json.loads(Path("stopped/summary.json").read_text())
    assert (summary["status"], summary["steps"]) == ("finished", 64)
    assert "Resuming stopped from step 40" in Path("stopped/run.log").read_text()
