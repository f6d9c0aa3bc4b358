"""The entry point of the `chanford` command, which also runs as `python -m chanford`."""

import sys

from chanford.sources.optional import require


def main() -> None:
    try:
        require("typer", "shell")
    except ImportError as error:
        sys.exit(f"chanford: {error}")
    from chanford.shell.commands import run

    sys.exit(run(sys.argv[1:]))


if __name__ == "__main__":
    main()
