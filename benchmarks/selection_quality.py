"""The table of docs/leaderboard.md: build a corpus with each recipe, then judge them all on the held-out target.

python benchmarks/selection_quality.py POOL [POOL ...] --out OUT --target FILE [--corpora NAME ...] [--also RUN ...]

With the default judge, each corpus and seed takes about 20 CPU seconds. `--models proxy` needs a GPU.
`--also` adds finished runs, such as one that an earlier version made of the same pool, target and budget.
"""

import argparse
from pathlib import Path

from measure import print_table

from cs336_data import run
from cs336_data.compare import compare

EXAMPLES = Path(__file__).parents[1] / "examples"
BUDGET = 6_144_000
DSIR, SECOND_PLACE = EXAMPLES / "dsir.toml", EXAMPLES / "second-place.toml"
CORPORA = {
    "leaderboard": ("leaderboard", {}),
    "no-selection": ("leaderboard", {"select.scorers": []}),
    "sites-together": ("leaderboard", {"select.sites_together": True}),
    "second-place": (SECOND_PLACE, {}),
    **{
        f"second-place-{kept}": (
            SECOND_PLACE,
            {"select.tiers": [[kept / 1000, 4], [kept * 0.0015, 3], [kept / 400, 2], [kept / 200, 1]]},
        )
        for kept in (25, 40, 60)
    },
    **{f"dsir-{kept}": (DSIR, {"select.tiers": [[kept / 100, 1]]}) for kept in (20, 30, 50, 70, 85)},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pool", nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--target", action="append", required=True)
    parser.add_argument("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA), help="gaps are to the first")
    parser.add_argument("--also", nargs="+", type=Path, default=[])
    parser.add_argument("--models", nargs="*", default=["window"], help="judges or presets; with none, only build")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    shared = {
        "target": arguments.target,
        "tokens": BUDGET,
        "work": arguments.out / "work",
        "workers": arguments.workers,
    }
    for name in arguments.corpora:
        recipe, overrides = CORPORA[name]
        run(arguments.pool, arguments.out / name, recipe=recipe, overrides=overrides, **shared)
    runs = [*(arguments.out / name for name in arguments.corpora), *arguments.also]
    for model in arguments.models:
        result, rows = compare(runs, model=model, seeds=range(arguments.seeds), workers=arguments.workers), []
        for row in result["runs"]:
            gap = row["against"].get(str(runs[0]))
            behind = f"{gap['gap']:.3f} ± {gap['error']:.3f}" if gap else ""
            rows.append([Path(row["run"]).name, row["distinct_tokens"], f"{row['loss']:.3f}", behind])
        print_table(["corpus", "distinct tokens", f"{model} loss", f"behind {runs[0].name}"], rows)


if __name__ == "__main__":
    main()
