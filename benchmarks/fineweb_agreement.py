"""How often examples/fineweb.toml keeps or removes the same pages as datatrove's FineWeb filters.

    python benchmarks/fineweb_agreement.py PAGES... [--pages 1000] [--seed 0]

Both get the same extracted text and the same language model, lid.176.ftz. URL lists, masking and deduplication are left
out. datatrove is installed in an environment of its own, once.
"""

import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import click
from measure import measure, print_table
from versus_datatrove import HERE, ONE_THREAD, datatrove_python

from cs336_data import PageFilter
from cs336_data.formats import read_pages

RECIPE = HERE.parent / "examples" / "fineweb.toml"


@click.command(help=__doc__)
@click.argument("inputs", nargs=-1, required=True)
@click.option("--pages", default=1000, show_default=True)
@click.option("--seed", default=0, show_default=True)
def main(inputs: tuple[str, ...], pages: int, seed: int) -> None:
    texts = [page.text.decode() for path in inputs for page in read_pages(path) if page.text.strip()]
    texts = random.Random(seed).sample(texts, min(pages, len(texts)))
    python = datatrove_python()
    model = next(python.parents[1].rglob("lid.176.ftz"))
    with tempfile.TemporaryDirectory() as scratch:
        given, verdicts = Path(scratch, "pages.jsonl"), Path(scratch, "verdicts.jsonl")
        given.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        measure([python, HERE / "datatrove_fineweb.py", given, verdicts, model], env=ONE_THREAD)
        theirs = list(map(json.loads, verdicts.read_text().splitlines()))

    rows = []
    for language_model in (str(model), "bundled"):
        ours = PageFilter(RECIPE, {"language.model": language_model, "pii.enabled": False})(texts).to_pylist()
        pairs = list(zip(ours, theirs, strict=True))
        both = [(one["text"], other["text"]) for one, other in pairs if one["kept"] and not other["step"]]
        differing = Counter(
            f"{'we' if one['step'] else 'they'}: {one['reason'] or other['reason'] or other['step']}"
            for one, other in pairs
            if one["kept"] == bool(other["step"])
        )
        rows.append(
            (
                Path(language_model).name,
                f"{1 - differing.total() / len(texts):.1%}",
                f"{sum(one['step'] == other['step'] for one, other in pairs) / len(texts):.1%}",
                f"{sum(one == other for one, other in both):,} of {len(both):,}",
                ", ".join(f"{cause} {count}" for cause, count in differing.most_common()),
            )
        )
    print(f"datatrove keeps {sum(not each['step'] for each in theirs):,} of {len(texts):,} pages.")
    print_table(["our language model", "same fate", "same step", "same text", "removed by one only"], rows)


if __name__ == "__main__":
    main()
