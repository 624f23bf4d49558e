"""What selection did: to whom it gave copies, and at whose cost."""

import json
from pathlib import PurePath

from cs336_data.core.pins import name_of
from cs336_data.report.redaction import redacted_json
from cs336_data.report.results import Results, Row, literal, only
from cs336_data.steps.decontaminate import Decontaminate

SITES, MOST_COPIED, FILES = 6, 4, 5
KINDS_FROM = 100_000
"""Kinds of page are counted on about this many."""
LENGTHS = {300: "Short: under 300 tokens", 2000: "Medium: 300 to 2,000 tokens"}
ADDRESSES = {
    "Home pages": r"^\w+://[^/?#]+/?(index\.\w+)?$",
    "Forum threads": r"[/.](forums?|threads?|topic|viewtopic|showthread|questions|community)\b",
    "Shop pages": r"[/.](shop|store|products?|collections|item|cart)\b",
    "Reference pages": r"[/.](wiki|wikipedia|docs?|documentation|manual|reference|help|faq)\b",
    "News and blog posts": r"[/.](news|blogs?|story|articles?|posts?|(19|20)\d\d)\b",
}
"""A kind of page by the words in its URL. The first that matches counts."""


def selection(results: Results) -> Row | None:
    """Without the target's own text, or the folders of its files."""
    if not (recorded := results.summary["selection"]):
        return None
    shown = only(recorded, ["target", "target_filters", "decontamination", "scorers", "scores", "copies"])
    about = {name: text for step in results.declared.values() for name, text in step.get("scorers", {}).items()}
    shown["scorers"] = [
        {"name": name, "about": about.get(name, "").replace("`", "")} for name in shown["scorers"] or ()
    ]
    if target := shown["target"]:
        names = [_name(each["file"]) for each in target["files"][:FILES]]
        shown["target"] = target | {"files": names, "file_count": len(target["files"])}
    if quotes := shown["decontamination"]:
        items = [
            only(each, ["record", "words", "pages"]) | {"file": _name(each["file"])} for each in quotes["most_quoted"]
        ]
        shown["decontamination"] = quotes | {"most_quoted": items, "step": Decontaminate.name}
    if not (shown["copies"] and len(shown["copies"]["table"]) > 1) or results.is_annotated:
        return json.loads(redacted_json([json.dumps(shown)])[0]) | {"most_copies": []}
    shown |= {"sites": _sites(results, shown["copies"]), "kinds": _kinds(results, shown["copies"])}
    most = results.rows(f"SELECT id FROM ledger WHERE copies > 1 ORDER BY copies DESC, hash LIMIT {MOST_COPIED}")
    return json.loads(redacted_json([json.dumps(shown)])[0]) | {"most_copies": [str(row["id"]) for row in most]}


def _name(reference: str) -> str:
    return PurePath(name_of(reference).partition("?")[0]).name


def _sites(results: Results, copies: Row) -> Row:
    """Those whose share of the tokens rose most and fell most."""
    (found,) = results.rows(
        f"""SELECT min_by(site, (before - after, name), {SITES}) FILTER (after > before) AS gained,
            min_by(site, (after - before, name), {SITES}) FILTER (after < before) AS lost
        FROM (SELECT domain AS name, sum(tokens) / {max(copies["pool_tokens"], 1):d} AS before,
                sum(tokens * copies) / {max(copies["written_tokens"], 1):d} AS after,
                {{name: left(name, 300), before: before, after: after}} AS site
            FROM ledger WHERE tokens IS NOT NULL AND domain != '' GROUP BY domain)"""
    )
    return {name: sites or [] for name, sites in found.items()}


def _kinds(results: Results, copies: Row) -> list[Row]:
    """Each kind's share of the tokens before and after, `by` length and by address."""
    length = " ".join(f"WHEN tokens < {most} THEN '{name}'" for most, name in LENGTHS.items())
    address = " ".join(
        f"WHEN regexp_matches(url, {literal(words)}, 'i') THEN '{name}'" for name, words in ADDRESSES.items()
    )
    one_in = sum(row["pages"] for row in copies["table"]) // KINDS_FROM + 1
    return results.rows(
        f"""SELECT if(length IS NULL, 'address', 'length') AS by, coalesce(length, address) AS name,
            sum(tokens) / sum(sum(tokens)) OVER (PARTITION BY length IS NULL) AS before,
            sum(tokens * copies) / greatest(sum(sum(tokens * copies)) OVER (PARTITION BY length IS NULL), 1) AS after
        FROM (SELECT tokens, copies, CASE {length} ELSE 'Long: over 2,000 tokens' END AS length,
                CASE {address} ELSE 'Other pages' END AS address
            FROM ledger WHERE tokens IS NOT NULL AND hash(hash) % {one_in} = 0)
        GROUP BY GROUPING SETS (length, address) ORDER BY 1, after - before DESC, name"""
    )
