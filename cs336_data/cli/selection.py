"""The part of a run's closing table that tells what selection did."""

from typing import Any

from cs336_data.cli.output import print_table, say


def _share_row(source: dict[str, Any]) -> tuple[Any, ...]:
    shares = [f"{source[key]:.1%}" for key in ("asked", "share")]
    return source["input"], *shares, source["pool_tokens"], f"{source['copies']:.2f}", f"{source['views']:.2f}"


def print_selection(summary: dict[str, Any]) -> None:
    """Takes the whole of summary.json, and prints nothing for a run that selected nothing."""
    selection = summary.get("selection") or {}
    if target := selection.get("target"):
        rows = [
            (step["step"], f"{step['share']:.1%}", next(iter(step["settings"])))
            for step in selection["target_filters"]
            if step["share"]
        ]
        if rows:
            print_table(["filter", ">would remove of the target", "mostly by"], rows)
        say(
            f"The filters would keep {target['kept_by_filters']:.1%} of the target's {target['documents']:,} documents."
        )
    if quotes := selection.get("decontamination"):
        say(
            f"Decontamination removed {quotes['pages_removed']:,} pages ({quotes['tokens_removed']:,} tokens) "
            "for quoting the target or an excluded text."
        )
        if short := quotes["pages_removed_by_short"]:
            say(f"Of those, {short:,} quote an item of under {quotes['run_words']} words, which may be chance.")
        if ignored := quotes["ignored_documents"]:
            say(f"{ignored:,} of the {quotes['documents']:,} protected items were too short to look for.")
    for name, model in selection.get("models", {}).items():
        seconds = sum(model[f"{part}_seconds"] for part in ("training", "fitting", "scoring"))
        correlation = model.get("rank_correlation")
        student = "" if correlation is None else f" Its student's rank correlation with it is {correlation:.2f}."
        say(f"{name} took {seconds:,.0f} s, with its model on {model['device']}.{student}")
    if shares := selection.get("shares"):
        print_table(
            ["source", ">asked", ">written", ">distinct tokens", ">times in train.bin", ">times seen"],
            [_share_row(source) for source in shares],
        )
    if (copies := selection.get("copies")) and copies["most_views"]:
        say(
            f"A page has up to {copies['table'][-1]['copies']:,} copies. The trainer draws {copies['budget']:,} tokens "
            f"at random from train.bin, so expect it to see a page {copies['most_views']:.2g} times at most."
        )
