"""What a benchmark ran on."""

import os
import platform
import re
from importlib.metadata import version
from pathlib import Path


def describe(*packages: str) -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    processor = model[1] if model else platform.processor()
    machine = f"{processor}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}"
    return f"{machine}; Python {platform.python_version()}, {versions}"
