"""The release number, and the moment this process first imported rlexp."""

import time

VERSION = "0.3.0"
IMPORTED_AT = time.perf_counter()
