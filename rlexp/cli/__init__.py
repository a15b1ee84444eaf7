"""The `rlexp` command."""

COMMANDS = {
    "resume": "rlexp.cli.resume",
    "eval": "rlexp.cli.evaluate",
    "search": "rlexp.cli.search",
    "runs": "rlexp.cli.runs",
    "diff": "rlexp.cli.diff",
    "clean": "rlexp.cli.clean",
    "report": "rlexp.cli.report",
    "dashboard": "rlexp.cli.dashboard",
    "collect": "rlexp.cli.collect",
    "export": "rlexp.cli.export",
    "import": "rlexp.cli.import_model",
    "list": "rlexp.cli.listing",
    "doctor": "rlexp.cli.doctor",
}
"""Each module has `USAGE`, and `main(arguments) -> exit code`. It is imported only when it is called."""
