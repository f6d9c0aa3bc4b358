"""The entry point of the `chanford` command, which also runs as `python -m chanford`."""

import gc
import sys


def main() -> None:
    # The imports make some 150,000 objects that live to the end. Searching them for cycles again and again,
    # and once more on exit, would take much of a short run.
    gc.set_threshold(100_000)
    from chanford.sources.system.optional import require

    try:
        require("typer", "shell")
    except ImportError as error:
        sys.exit(f"chanford: {error}")
    from chanford.shell.commands import run

    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    main()
