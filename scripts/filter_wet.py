"""The same as `cs336-data run`."""

import sys

from cs336_data.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
