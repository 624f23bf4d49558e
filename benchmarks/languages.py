"""What the default recipe, with only `language.keep` set, does to real text in other languages.

    python benchmarks/languages.py LABELLED.jsonl.xz [--show zh]

The file has rows with `text` and `language`, in HPLT's codes such as `zho_Hans`. A page is `--excerpts` of them in a
row, one to a line. Copies have one character in each 600 changed, and quotations are 40 characters from anywhere.
A quotation with under six characters of a script without spaces counts as one in other scripts.
"""

import json
import lzma
import random
import tempfile
from collections import Counter
from pathlib import Path

import click
import numpy as np
import pyarrow.parquet as pq
from measure import print_table

from cs336_data import PageFilter, run
from cs336_data.selection.quotes import LEAST_UNSPACED, QuoteFinder, QuoteIndexer
from cs336_data.text import Texts
from cs336_data.words import WORD_WEIGHT, character_weights

CODES = {"zh": "zho", "ja": "jpn", "ko": "kor", "th": "tha", "hi": "hin", "ar": "ara", "ru": "rus", "de": "deu"}
UNSPACED = ("zh", "ja", "th")


def fates(texts: list[str], folder: Path, recipe: str, overrides: dict[str, object]) -> list[tuple[str, str]]:
    (folder / "in.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    result = run(folder / "in.jsonl", folder / "out", recipe=recipe, overrides=overrides, workers=1)
    ledger = pq.read_table(result.folder / "ledger").sort_by("record")
    return [(row["step"], row["reason"]) for row in ledger.to_pylist()]


def changed(text: str, rng: random.Random) -> str:
    characters, letters = list(text), [character for character in text if character.isalpha()]
    for start in range(0, max(len(text) - 599, 1), 600):
        at = rng.randrange(start, min(start + 600, len(text)))
        characters[at] = rng.choice([letter for letter in letters if letter != text[at]])
    return "".join(characters)


def copies_found(pages: list[str], folder: Path, rng: random.Random) -> float:
    found = fates(pages + [changed(page, rng) for page in pages], folder, "mix", {"near_dedup.enabled": True})
    return float(np.mean([bool(found[at][0] or found[at + len(pages)][0]) for at in range(len(pages))]))


def quotations_missed(pages: list[str], folder: Path, rng: random.Random) -> tuple[list[str], int]:
    protected = Texts.of(pages)
    indexer = QuoteIndexer(folder / "index", int(protected.sizes.sum()))
    indexer.add(protected, np.arange(len(pages)))
    indexer.finish()
    quotations = [page[at : at + 40] for page in pages for at in rng.sample(range(len(page) - 39), 50)]
    found = QuoteFinder(folder / "index").find(Texts.of(quotations))
    return [quotations[at] for at in np.flatnonzero(found < 0)], len(quotations)


def unspaced_characters(text: str) -> int:
    return sum(0 < character_weights()[ord(character)] < WORD_WEIGHT for character in text)


@click.command(help=__doc__)
@click.argument("labelled", type=click.Path(exists=True, path_type=Path))
@click.option("--excerpts", default=3, show_default=True)
@click.option("--show", multiple=True, help="Print ten kept and ten removed pages of this language.")
def main(labelled: Path, excerpts: int, show: tuple[str, ...]) -> None:
    with lzma.open(labelled) as file:
        rows, table, rng = list(map(json.loads, file)), [], random.Random(0)
    for language, code in CODES.items():
        texts = [row["text"] for row in rows if row["language"].startswith(f"{code}_")]
        pages = ["\n".join(texts[at : at + excerpts]) for at in range(0, len(texts) - excerpts + 1, excerpts)]
        only: dict[str, object] = {"language.keep": {language: 0.65}}
        repeated = [gap.join([page[:size]] * 200) for page in pages[:20] for size in (5, 30) for gap in ("", " ", "\n")]
        with tempfile.TemporaryDirectory() as scratch:
            found = fates(pages, Path(scratch), "default", only)
            copies = copies_found([page for page in pages if len(page) >= 600], Path(scratch), rng)
            missed, tried = quotations_missed(pages, Path(scratch), rng) if language in UNSPACED else ([], 0)
        reasons = Counter(".".join(fate) for fate in found if fate[0])
        kept = f"{1 - reasons.total() / len(pages):.1%}"
        stayed = sum(PageFilter("default", only)(repeated)["kept"].to_pylist())
        in_script = sum(unspaced_characters(each) >= LEAST_UNSPACED for each in missed)
        quoted = f"{in_script} (and {len(missed) - in_script} in other scripts) of {tried:,}" if tried else ""
        commonest = ", ".join(f"{reason} {count}" for reason, count in reasons.most_common(3))
        table.append((language, len(pages), kept, f"{stayed} of {len(repeated)}", f"{copies:.1%}", quoted, commonest))
        if language in show:
            for wanted in (True, False):
                for page, fate in [each for each in zip(pages, found, strict=True) if (not each[1][0]) == wanted][:10]:
                    print(fate, repr(page[:250]))
            print("Quotations missed:", missed[:20])
    headings = ["language", "pages", "kept", "repeated phrases kept", "copies found", "quotations missed", "removed by"]
    print_table(headings, table)


if __name__ == "__main__":
    main()
