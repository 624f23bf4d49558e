"""Tokenize inputs as they are: `cs336-data run --recipe tokenize-only`."""

import sys

from cs336_data.cli import main

if __name__ == "__main__":
    main(["run", "--recipe", "tokenize-only", *sys.argv[1:]])
