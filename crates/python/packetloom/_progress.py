"""A line on stderr that shows how far a command is."""

import sys
import time

# Work that ends sooner shows nothing.
DELAY_S = 0.5
CELLS = 24
WIDTH = 79


def is_watched() -> bool:
    """Return whether stderr is a terminal or a notebook's cell."""
    return type(sys.stderr).__module__.startswith("ipykernel") or bool(sys.stderr and sys.stderr.isatty())


class Bar:
    """It writes over its own line."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._is_shown = False

    def __call__(self, share: float, detail: str) -> None:
        elapsed = time.monotonic() - self._started
        if elapsed > DELAY_S:
            cells = ("#" * round(share * CELLS)).ljust(CELLS, "-")
            self._write(f"{elapsed:3.0f}s {cells} {detail}")
            self._is_shown = True

    def clear(self) -> None:
        if self._is_shown:
            self._write("", end="\r")
            self._is_shown = False

    def _write(self, line: str, end: str = "") -> None:
        print("\r" + line[:WIDTH].ljust(WIDTH), end=end, file=sys.stderr, flush=True)
