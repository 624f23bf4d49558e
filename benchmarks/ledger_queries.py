"""Time `why`, `report`, `look` and `diff` on a large ledger.

    python benchmarks/ledger_queries.py RUN SCRATCH [--rows 10000000]

The large run is synthetic. Each of its shards has a WET file's number of pages and repeats RUN's ledger rows under new
ids, URLs and domains. It has a sample and documents to match, but no train.bin and no inputs.
"""

import argparse
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
from measure import CS336_DATA, measure, print_table

from cs336_data.pipeline.folder import count_files
from cs336_data.pipeline.ledger import connect, count_steps

PAGES_A_SHARD = 26_800
SAMPLE_ROWS = 220
LARGE_SITE = "large.example"


def enlarge(run: Path, large: Path, rows: int) -> None:
    summary = json.loads((run / "summary.json").read_bytes())
    for table in ("ledger", "sample", "documents"):
        (large / table).mkdir(parents=True)
    shutil.copy(run / "recipe.toml", large)
    repeats, tokens = -(-PAGES_A_SHARD // summary["documents_in"]), summary["tokens"]
    with connect(run) as database:
        for table in ("ledger", "sample", "documents"):
            database.execute(f"CREATE TABLE small_{table} AS FROM {table}")
        for shard, start in enumerate(range(0, rows, PAGES_A_SHARD)):
            # One page in 50 is of a single site. The others spread over two million domains.
            database.execute(
                f"""CREATE OR REPLACE TABLE shard AS SELECT * EXCLUDE (range) REPLACE (
                    hash(id, {shard}, range) AS id, hash(hash, {shard}, range) AS hash, 'gone-{shard}' AS source,
                    if(duplicate_of IS NULL, NULL, hash(duplicate_of, {shard}, range)) AS duplicate_of,
                    list_transform(offsets, lambda x: x + ({shard * repeats} + range) * {tokens}) AS offsets,
                    if(hash(id, range) % 50 = 0, '{LARGE_SITE}',
                        's' || hash(id, {shard}, range) % 2000000 || '.example') AS domain
                ), id AS small_id, range AS repeat
                FROM small_ledger, range({repeats}) ORDER BY range, small_id LIMIT {min(PAGES_A_SHARD, rows - start)};
                UPDATE shard SET url = 'https://' || domain || '/' || id % 100000000 || parse_filename(url)"""
            )
            queries = {
                "ledger": "SELECT * EXCLUDE (small_id, repeat) FROM shard",
                "sample": f"""SELECT s.* REPLACE (shard.id AS id, shard.url AS url,
                        sign(weight) * {PAGES_A_SHARD / 200} AS weight)
                    FROM small_sample s JOIN shard ON s.id = small_id AND repeat = 0
                    ORDER BY hash(shard.id) LIMIT {SAMPLE_ROWS}""",
                # Only the sampled pages, whose text the report reads, have more than a few words.
                "documents": """SELECT shard.id, shard.url, d.metadata,
                        if(shard.id IN (SELECT id FROM drawn WHERE text IS NOT NULL), d.text, left(d.text, 40)) AS text
                    FROM small_documents d JOIN shard ON d.id = small_id""",
            }
            for table, query in queries.items():
                database.execute(f"CREATE OR REPLACE TABLE {'drawn' if table == 'sample' else 'written'} AS {query}")
                data = database.table("drawn" if table == "sample" else "written").to_arrow_table()
                labels = [name for name in ("source", "domain", "step", "reason") if table == "ledger"]
                options = {"compression": "zstd", "use_dictionary": labels, "write_statistics": ["id"]}
                pq.write_table(data, large / table / f"{shard:06}.parquet", **options)
    summary |= count_steps(large, [step["name"] for step in summary["steps"]]) | {"files": count_files(large)}
    (large / "summary.json").write_text(json.dumps(summary))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments = parser.parse_args()
    large = arguments.scratch / f"ledger-{arguments.rows}"
    if not (large / "summary.json").exists():
        shutil.rmtree(large, ignore_errors=True)
        enlarge(arguments.run, large, arguments.rows)

    with connect(large) as database:

        def first(column: str, condition: str) -> str:
            return str(database.execute(f"SELECT {column} FROM ledger WHERE {condition} LIMIT 1").fetchall()[0][0])

        commands = {
            "why, a kept page": ["why", large, first("url", "step IS NULL")],
            "why, a near-duplicate": ["why", large, first("url", "reason = 'threshold'")],
            "why, on a site with 2% of the pages": ["why", large, first("url", f"domain = '{LARGE_SITE}'")],
            "why --token": ["why", large, "--token", first("offsets[1] + 1", "step IS NULL")],
            "look": ["look", large, "--step", "gopher"],
            "diff": ["diff", large, large],
            "report": ["report", large],
        }
    costs = {name: measure([*CS336_DATA, *command]) for name, command in commands.items()}
    print_table(
        ["command", "seconds", "CPU seconds", "peak MB"],
        [(name, cost.wall_seconds, cost.cpu_seconds, cost.largest_process_bytes >> 20) for name, cost in costs.items()],
    )
    print(f"{arguments.rows:,} rows; report.html has {(large / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
