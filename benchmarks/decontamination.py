"""What an evaluation set costs a crawl, the time for texts that open alike, and the memory for a large target.

python benchmarks/decontamination.py CRAWL MMLU.jsonl.xz C4.jsonl.gz

The large target is synthetic: the documents of C4.jsonl.gz again and again, each time with their words shuffled.
"""

import argparse
import json
import random
import tempfile
from collections.abc import Iterable
from itertools import cycle
from pathlib import Path

from measure import print_table
from selection_cost import run, seconds

from cs336_data.formats import read_pages

STAGES, PLAIN = ("target", "decontaminate"), ("--recipe", "tokenize-only")


def write(path: Path, texts: Iterable[str], most_bytes: float = float("inf")) -> Path:
    with path.open("w", encoding="utf-8") as file:
        for text in texts:
            file.write(json.dumps({"text": text}, ensure_ascii=False) + "\n")
            if (most_bytes := most_bytes - len(text.encode())) < 0:
                break
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("crawl", "evaluation", "documents"):
        parser.add_argument(name, type=Path)
    arguments, rng, rows = parser.parse_args(), random.Random(0), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def case(name: str, inputs: Path, *options: str | Path) -> None:
            cost, summary = run(inputs, folder / f"run{len(rows)}", *map(str, options))
            quotes, left = summary["selection"]["decontamination"], summary["selection"]["copies"]["pool_tokens"]
            share = quotes["tokens_removed"] / (quotes["tokens_removed"] + left)
            memory = cost.largest_process_bytes >> 20
            rows.append([name, quotes["pages_removed"], f"{share:.2%}", seconds(summary, STAGES), memory])

        case("the evaluation set", arguments.crawl, "--exclude", arguments.evaluation)
        for count in (40_000, 160_000):
            opening = "Which of the following statements is true of"
            pages, excluded = (
                write(folder / f"{side}.jsonl", (f"{opening} {side} {n} in the list below?" for n in range(count)))
                for side in ("page", "item")
            )
            case(f"{count:,} pages and items with one opening", pages, *PLAIN, "--exclude", excluded)
        documents = [page.text.decode().split(" ") for page in read_pages(arguments.documents)]
        shuffled = (" ".join(rng.sample(words, len(words))) for words in cycle(documents))
        case("a target of 103 MB", arguments.crawl, "--target", write(folder / "large.jsonl", shuffled, 103e6))
    print_table(["case", "pages removed", "tokens", "CPU s to index and search", "largest process, MiB"], rows)


if __name__ == "__main__":
    main()
