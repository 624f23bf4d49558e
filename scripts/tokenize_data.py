"""Tokenize inputs as they are: `cs336-data run --recipe tokenize-only`.

With `--out FILE.bin` it writes only the tokens, and takes each line of a text file as a document, as the handout does.
"""

import argparse
import io
import json
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

from cs336_data.cli import main
from cs336_data.cli.summary import DAMAGED
from cs336_data.core.errors import DataError
from cs336_data.core.written import own_file, require_replaceable

RUN = ["run", "--recipe", "tokenize-only"]


def write_tokens(out: Path, arguments: list[str]) -> int:
    """Returns the run's exit status."""
    require_replaceable(out)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as folder:
        try:
            with redirect_stdout(printed := io.StringIO()):
                main([*RUN, "--out", folder, "--json", "--set", "input.by_line=true", *arguments])
        except SystemExit as ended:
            status = ended.code
        if status in (0, DAMAGED):
            with own_file(out) as temporary:
                Path(folder, "train.bin").replace(temporary)
            summary = json.loads(printed.getvalue())
            print(f"{summary['tokens']:,} tokens of {summary['documents_out']:,} documents are in {out}")
    return status


if __name__ == "__main__":
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--out", type=Path, default=Path())
    parser.add_argument("-h", "--help", action="store_true")
    given, others = parser.parse_known_args()
    if given.help:
        print(__doc__)
    if given.help or given.out.suffix != ".bin" or given.out.is_dir():
        main([*RUN, *sys.argv[1:]])
    try:
        sys.exit(write_tokens(given.out, others))
    except (DataError, OSError) as error:
        sys.exit(f"Error: {error}")
