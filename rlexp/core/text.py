"""The text of a file that a person saved."""

import charset_normalizer

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1"]  # the last fits any bytes


def decode(data: bytes) -> str:
    """In the first encoding that fits the bytes, with every line ended by a newline."""
    # Left to sample the text and judge its looks, the library takes some short UTF-8 files for Windows-1252.
    matches = charset_normalizer.from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=float("inf"), preemptive_behaviour=False
    )
    return str(matches.best()).replace("\r\n", "\n").replace("\r", "\n")


class UnreadableError(Exception):
    """Its message follows the file's name."""
