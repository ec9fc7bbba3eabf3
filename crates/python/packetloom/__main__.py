"""The `packetloom` command, on the engine that the module has."""

import signal
import sys

from . import _native


def main() -> None:
    """Run the command line."""
    # Python's handler would hold Ctrl-C back until the command had ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["packetloom", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
