"""A run's totals: the funnel, languages, domains, duplicate clusters and selection."""

import json
from collections import Counter

from cs336_data.formats.generated import GENERATED_BY
from cs336_data.langid import UNDETERMINED, header_codes
from cs336_data.report.redaction import redacted, redacted_json
from cs336_data.report.results import Results, Row, among, only
from cs336_data.report.sharing import masked_urls
from cs336_data.steps.language import Language

TOP, CLUSTERS = 10, 8


def funnel(summary: Row) -> list[Row]:
    """Each step with the pages that reached it, those it kept, and its share of all that were removed."""
    left, discards, steps = summary["documents_in"], summary["documents_in"] - summary["documents_out"], []
    for step in summary["steps"]:
        share = step["removed"] / max(discards, 1)
        steps.append(step | {"reached": left, "kept": left - step["removed"], "share_of_discards": share})
        left -= step["removed"]
    return steps


def generated(results: Results) -> Row | None:
    """How much of the input, and of train.bin, a model wrote."""
    if GENERATED_BY not in results.columns:
        return None
    return results.rows(
        f"""SELECT count(*) AS read, count(*) FILTER (step IS NULL) AS kept,
            coalesce(sum(tokens * copies), 0)::BIGINT AS tokens FROM ledger WHERE {GENERATED_BY} IS NOT NULL"""
    )[0]


def languages(results: Results) -> Row:
    """Pages by language. `read` is estimated from the sample, because the ledger has no label for an early cut."""
    labelled = (column := Language.column("label")) in results.columns
    label = column if labelled else f"'{UNDETERMINED}'"
    read, kept = Counter[str](), Counter[str]()
    if results.has("sample"):
        short = {codes[0]: code for code, codes in header_codes().items()}
        query = f"""SELECT {label} AS label, trim(split_part(languages, ',', 1)) AS header, sum(weight) AS pages
            FROM sample WHERE weight > 0 GROUP BY ALL"""
        for row in results.rows(query):
            header = short.get(row["header"].lower(), UNDETERMINED)
            read[header if row["label"] == UNDETERMINED else row["label"]] += row["pages"]
    if labelled:
        query = f"SELECT {label} AS label, count(*) AS pages FROM ledger WHERE step IS NULL GROUP BY ALL"
        kept.update({row["label"]: row["pages"] for row in results.rows(query)})
    return {
        name: [
            {"language": code, "pages": round(counts[code])} for code in sorted(counts, key=lambda c: (-counts[c], c))
        ]
        for name, counts in (("read", read), ("kept", kept))
    }


def domains(results: Results) -> list[Row]:
    """The top domains of what was kept (`step` is None), by tokens, and of what each step removed, by pages."""
    groups = results.rows(
        f"""SELECT step, count(*) AS domains,
            min_by({{domain: domain, pages: pages, tokens: tokens}}, (-tokens, -pages, domain), {TOP}) AS top
        FROM (SELECT step, domain, count(*) AS pages, coalesce(sum(tokens * copies), 0)::BIGINT AS tokens
            FROM ledger GROUP BY ALL) GROUP BY step"""
    )
    entries = [entry for group in groups for entry in group["top"]]
    for entry, shown in zip(entries, masked_urls([entry["domain"] for entry in entries]), strict=True):
        entry["domain"] = shown
    return sorted(groups, key=lambda group: [None, *results.steps].index(group["step"]))


def clusters(results: Results) -> list[Row]:
    """The largest groups of duplicates. A copy's page may itself have lost to a near-copy, so chains are followed."""
    found = results.rows(
        f"""WITH lost AS MATERIALIZED (SELECT id, duplicate_of, similarity FROM ledger WHERE duplicate_of IS NOT NULL)
        SELECT coalesce(c.duplicate_of, b.duplicate_of, a.duplicate_of) AS id, count(*) AS removed,
            count(*) FILTER (a.similarity IS NULL) AS same_url, count(*) FILTER (a.similarity = 1) AS same_text,
            min(a.similarity) AS least_similarity, min(a.id) AS member
        FROM lost a LEFT JOIN lost b ON a.duplicate_of = b.id LEFT JOIN lost c ON b.duplicate_of = c.id
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {CLUSTERS}"""
    )
    wanted = among(row[name] for row in found for name in ("id", "member"))
    rows = results.rows(f"SELECT id, url FROM ledger WHERE {wanted}") if found else []
    urls = dict(zip((row["id"] for row in rows), masked_urls([row["url"] for row in rows]), strict=True))
    return [row | {"id": str(row["id"]), "url": urls.get(row["id"]), "member": urls[row["member"]]} for row in found]


def selection(summary: Row) -> Row | None:
    """What selection recorded, without the target's own text or the folders of its files."""
    if not (recorded := summary["selection"]):
        return None
    shown = only(recorded, ["target", "target_filters", "decontamination", "scorers", "scores", "copies"])
    for name, private in (("target", "files"), ("decontamination", "most_quoted")):
        shown[name] = shown[name] and {key: value for key, value in shown[name].items() if key != private}
    return json.loads(redacted_json([json.dumps(shown)])[0])


def masked_damage(damaged: list[Row]) -> list[str]:
    """A cause may quote the input, and a remote file's address may end in a key."""
    return redacted([f"{each['file'].partition('?')[0].rpartition('/')[2]}: {each['cause']}" for each in damaged])
