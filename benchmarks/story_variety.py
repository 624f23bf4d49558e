"""How much variety the drawn words add: one-paragraph stories with them, and from the same prompt without them.

python benchmarks/story_variety.py FOLDER --server http://localhost:8000/v1 --model NAME
"""

import json
import re
from collections import Counter
from itertools import chain
from pathlib import Path

import click
import tomli_w
from measure import print_table

from cs336_data import generate
from cs336_data.generation.template import load_template

GROUPS = 4


def stories_of(template: dict, out: Path, wanted: int, **server: str) -> list[dict]:
    out.with_suffix(".toml").write_text(tomli_w.dumps(template))
    count = wanted
    while missing := max(
        0, wanted - generate(out.with_suffix(".toml"), out, count=count, concurrency=100, **server).written
    ):
        count += missing + missing // 2  # Some of these will be rejected too.
        if count > 2 * wanted:
            raise click.ClickException("most replies are rejected")
    return [json.loads(line) for line in out.read_bytes().splitlines()[:wanted]]


def words_of(text: str) -> list[str]:
    return re.findall(r"[a-z']+", text.lower())


def distinct(stories: list[list[str]], size: int, total: int) -> int:
    """Different runs of `size` words among the first `total`, since more text alone would give more."""
    return len(set([tuple(story[at : at + size]) for story in stories for at in range(len(story) - size + 1)][:total]))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--server", required=True)
@click.option("--model", required=True)
@click.option("--stories", default=200, help="Of each kind.")
def main(folder: Path, stories: int, **server: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    drawn = load_template("stories").model_dump(mode="json") | {"max_tokens": 150, "request": {"stop": ["\n"]}}
    drawn["prompt"] = drawn["prompt"].replace("three short paragraphs", "three sentences")
    fixed = drawn | {"words": {}, "prompt": re.sub(r".*\$.*\n", "", drawn["prompt"])}
    rows = {
        name: stories_of(each, folder / f"{name}.jsonl", stories, **server)
        for name, each in (("fixed", fixed), ("drawn", drawn))
    }
    kinds = {name: [words_of(row["text"]) for row in each] for name, each in rows.items()}
    given = [
        set(words_of(" ".join(row["words"][name] for name in ("name", "noun", "verb", "adjective"))))
        for row in rows["drawn"]
    ]
    kinds["drawn, less those words"] = [
        [word for word in story if word not in own] for story, own in zip(kinds["drawn"], given, strict=True)
    ]

    groups = {name: [each[start::GROUPS] for start in range(GROUPS)] for name, each in kinds.items()}
    total = min(sum(len(story[2:]) for story in each) for each in kinds.values())
    part = min(sum(map(len, group)) for group in chain(*groups.values()))
    table = []
    for name, each in kinds.items():
        spread = [distinct(group, 1, part) for group in groups[name]]
        opening, uses = Counter(" ".join(story[:4]) for story in each).most_common(1)[0]
        mean = sum(map(len, each)) / len(each)
        table.append(
            (
                name,
                mean,
                distinct(each, 1, total),
                distinct(each, 3, total),
                f"{min(spread)} to {max(spread)}",
                f"{opening}: {uses}",
            )
        )
    headings = f"distinct words in {total:,}", f"distinct trigrams in {total:,}", f"words in {part:,}, {GROUPS} groups"
    print_table(["prompt", "mean words", *headings, "commonest opening"], table)


if __name__ == "__main__":
    main()
