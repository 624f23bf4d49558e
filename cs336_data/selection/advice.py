"""The warnings that follow from a selection's summary."""

from collections.abc import Mapping
from typing import Any

from cs336_data.selection.settings import SelectionSettings

FIGHTING, COSTLY = 0.03, 0.01
# Fewer documents than this say too little about a filter.
LEAST_DOCUMENTS = 20
FAITHFUL = 0.8
OFF_BUDGET = 0.1


def warnings_for(summary: Mapping[str, Any], settings: SelectionSettings) -> list[str]:
    warnings, copies = [], summary["copies"]
    for step in summary.get("target_filters", ()):
        if step["share"] > FIGHTING and summary["target"]["documents"] >= LEAST_DOCUMENTS:
            warnings.append(
                f"the {step['step']} filter is fighting the target: it would remove {step['share']:.1%} of the "
                f"target's own pages, most of them by {step['step']}.{next(iter(step['settings']))}"
            )
    if quotes := summary.get("decontamination"):
        pages = quotes["pages_removed"] + sum(row["pages"] for row in copies["table"])
        worst = next((each for each in quotes["most_quoted"] if each["text"]), None)
        if worst and worst["pages"] > 2 and quotes["pages_removed_by_short"] > COSTLY * pages:
            warnings.append(
                f"{quotes['pages_removed_by_short']:,} of {pages:,} pages were removed for holding a very short "
                f"document of the target or the exclusions, {worst['pages']:,} of them for {worst['text']!r} "
                f"({worst['file']}, record {worst['record']}). "
                f"If that is no leak, set select.min_quote_words={worst['words'] + 1}"
            )
        for name, count in quotes["unread_records"].items():
            warnings.append(f"{name}: {count:,} of its records are neither HTML nor text, so they are not kept out")
    if len(settings.scorers_in_use()) > len(summary["scorers"]) and copies["pool_tokens"]:
        warnings.append("the target is too small to fit on once a fifth is held out, so it was only kept out")
    for name, model in summary.get("models", {}).items():
        if (correlation := model.get("rank_correlation")) is not None and correlation < FAITHFUL:
            warnings.append(
                f"the distilled {name} ranks pages unlike its teacher (rank correlation {correlation:.2f}). "
                f"Raise select.sample_tokens, or set select.{name}.distil=false"
            )
        elif "rank_correlation" in model and correlation is None:
            warnings.append(
                f"the sample has too few pages to check the distilled {name} against its teacher. "
                f"Set select.{name}.distil=false"
            )
    written, budget = copies["written_tokens"], settings.budget
    if settings.curriculum != "none" and budget and abs(written / budget - 1) > OFF_BUDGET:
        warnings.append(
            f"train.bin holds {written:,} tokens, so a trainer that reads {budget:,} in order will "
            f"{'stop before the end of the curriculum' if written > budget else 'start the curriculum again'}. "
            f"Train on {written:,}, or change the selection"
        )
    if (copies["most_views"] or 0) > settings.max_views * 1.001:
        warnings.append(
            f"the corpus is too small for {copies['budget']:,} tokens: the trainer will see each page "
            f"{copies['most_views']:,.1f} times, over select.max_views={settings.max_views:g}, so no page got a second "
            "copy. Add inputs, or raise that cap"
        )
    return warnings
