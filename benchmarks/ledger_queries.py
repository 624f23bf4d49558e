"""Time the commands that read a run, on RUN and on a large ledger.

    python benchmarks/ledger_queries.py RUN SCRATCH [--rows 10000000]

The large run is synthetic. Each of its shards has a WET file's number of pages and repeats RUN's ledger rows under new
ids, URLs and domains. It has the other tables to match, but no train.bin and no inputs.
"""

import argparse
import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
from measure import CS336_DATA, Cost, measure, print_table

from cs336_data.formats.runs import TABLES
from cs336_data.pipeline.folder import count_files
from cs336_data.pipeline.ledger import connect, count_steps

PAGES_A_SHARD = 26_800
SAMPLE_ROWS = 220
LARGE_SITE = "large.example"


def enlarge(run: Path, large: Path, rows: int) -> None:
    summary = json.loads((run / "summary.json").read_bytes())
    for table in TABLES:
        (large / table).mkdir(parents=True)
    shutil.copy(run / "recipe.toml", large)
    pages, tokens = summary["documents_in"], summary["tokens"]
    repeats = -(-PAGES_A_SHARD // pages)
    with connect(run) as database:
        for table in TABLES:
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
                "removed": """SELECT r.* REPLACE (shard.id AS id)
                    FROM small_removed r JOIN shard ON r.id = small_id AND repeat = 0""",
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
    for row in ((summary["selection"] or {}).get("copies") or {}).get("table", ()):
        row["pages"] = row["pages"] * rows // pages
    (large / "summary.json").write_text(json.dumps(summary))


def costs_on(run: Path, scratch: Path) -> dict[str, Cost]:
    with connect(run) as database:

        def first(column: str, condition: str) -> str:
            return str(database.execute(f"SELECT {column} FROM ledger WHERE {condition} LIMIT 1").fetchall()[0][0])

        largest_site = "(SELECT mode(domain) FROM ledger)"
        commands = {
            "why, a kept page": ["why", run, first("url", "step IS NULL")],
            "why, a near-duplicate": ["why", run, first("url", "reason = 'threshold'")],
            "why, on the largest site": ["why", run, first("url", f"domain = {largest_site}")],
            "why --token": ["why", run, "--token", first("offsets[1] + 1", "step IS NULL")],
            "look": ["look", run, "--step", "gopher"],
            "diff": ["diff", run, run],
            "report": ["report", run],
            "audit, to the first page": ["audit", run, "--filter", "gopher"],
            "submission": ["submission", run, "--out", scratch / "submission"],
        }
    return {name: measure([*CS336_DATA, *command]) for name, command in commands.items()}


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

    small, costs = costs_on(arguments.run, arguments.scratch), costs_on(large, arguments.scratch)
    print_table(
        ["CPU seconds", "RUN", f"{arguments.rows:,} rows"],
        [(name, small[name].cpu_seconds, cost.cpu_seconds) for name, cost in costs.items()],
    )
    print(f"The most memory that one took was {max(cost.largest_process_bytes for cost in costs.values()) >> 20:,} MiB")
    print(f"The large run's report.html has {(large / 'report.html').stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
