"""`evaluation.json`: one policy's scores on one variant of an environment."""

import json
from pathlib import Path
from typing import Any

from rlexp.core.errors import RequestError
from rlexp.core.files import require_format

FILE_NAME = "evaluation.json"
FORMAT = 1


def read_evaluation(folder: Path) -> dict[str, Any] | None:
    """None if there is no such file, or it is another program's."""
    path = folder / FILE_NAME
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise RequestError(f"{path} cannot be read ({error}). Remove it, and evaluate again.") from error
    if not (isinstance(record, dict) and isinstance(record.get("format"), int) and "about" in record):
        return None
    require_format(path, record["format"], FORMAT)
    return record


def as_a_summary(folder: Path) -> dict[str, Any] | None:
    """What a dispatcher asks of a job that has ended."""
    record = read_evaluation(folder)
    if record is None or "mean_reward" not in record:
        return None
    return {"status": "finished", "steps": 0, "test_return_mean": record["mean_reward"]}
