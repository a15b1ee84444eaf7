"""What a benchmark ran on, and how long a command takes there."""

import os
import platform
import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from time import perf_counter


def describe(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = model[1] if model else platform.processor()
    machine = f"{processor}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    return f"{machine}; Python {platform.python_version()}, {versions}"


def command_seconds(*words: str, **environment: str) -> float:
    """Of `rlexp WORDS` in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        command, began = [sys.executable, "-m", "rlexp", *words], perf_counter()
        subprocess.run(command, cwd=folder, env=os.environ | environment, check=True, stdout=subprocess.DEVNULL)
        return perf_counter() - began
