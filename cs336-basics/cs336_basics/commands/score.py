"""Score a checkpoint on every token of a validation set, by domain where the set names them."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from cs336_basics.commands import printable
from cs336_basics.config import fetched_validation_file
from cs336_basics.errors import exit_on_error


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model_path", "--model-path", required=True, help="a checkpoint folder")
    parser.add_argument("files", nargs="*", type=Path, help="uint16 tokens or JSON Lines (default: Paloma's tokens)")
    parser.add_argument("--device", default="auto", help="cuda, cpu or auto")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse_intermixed_args()

    from cs336_basics.checkpoint import load_model
    from cs336_basics.domains import score_set

    with exit_on_error():
        files = arguments.files or [fetched_validation_file()]
        whole, by_domain = score_set(load_model(arguments.model_path, device=arguments.device), files)
        if arguments.json:
            print(json.dumps(asdict(whole) | {"domains": {name: asdict(score) for name, score in by_domain.items()}}))
            return
        print(f"{'loss':>8} {'tokens':>12}  domain")
        for name, score in [*sorted(by_domain.items(), key=lambda item: item[1].loss), ("(all)", whole)]:
            print(f"{score.loss:8.4f} {score.tokens:12,}  {printable(' '.join(name.split()))}")


if __name__ == "__main__":
    main()
