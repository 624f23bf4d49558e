"""A run's totals: the funnel, languages, domains, duplicate and duplicate clusters."""

from collections import Counter

from cs336_data.formats.generated import GENERATED_BY
from cs336_data.langid import UNDETERMINED, header_codes
from cs336_data.report.fates import reason_sentence
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Results, Row, among
from cs336_data.report.sharing import masked_urls
from cs336_data.steps.base.step import CUT_BYTES, STOOD_ASIDE
from cs336_data.steps.language import Language

TOP, CLUSTERS, MEMBERS, CANDIDATES = 10, 8, 6, 16


def funnel(summary: Row) -> list[Row]:
    """Each step with the pages that reached it, those it kept, and its share of all that were removed."""
    left, discards, steps = summary["documents_in"], summary["documents_in"] - summary["documents_out"], []
    for step in summary["steps"]:
        share = step["removed"] / max(discards, 1)
        steps.append(step | {"reached": left, "kept": left - step["removed"], "share_of_discards": share})
        left -= step["removed"]
    return steps


def explained_funnel(results: Results) -> list[Row]:
    """The same with each step's own words, and the bytes that it cut from pages that stayed."""
    return [
        step
        | {
            "about": results.declared[step["name"]]["about"].replace("`", ""),
            "sentences": {reason: reason_sentence(results, step["name"], reason) for reason in step["reasons"]},
            "spared": sum(results.summary.get(STOOD_ASIDE, {}).get(step["name"], {}).values()),
            CUT_BYTES: results.summary.get(CUT_BYTES, {}).get(step["name"], 0),
        }
        for step in funnel(results.summary)
    ]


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
        f"""SELECT step, count(*) AS domains, sum(tokens) AS tokens,
            min_by({{domain: domain, pages: pages, tokens: tokens}}, (-tokens, -pages, domain), {TOP}) AS top
        FROM (SELECT step, domain, count(*) AS pages, coalesce(sum(tokens * copies), 0)::BIGINT AS tokens
            FROM ledger GROUP BY ALL) GROUP BY step"""
    )
    entries = [entry for group in groups for entry in group["top"]]
    for entry, shown in zip(entries, masked_urls([entry["domain"] for entry in entries]), strict=True):
        entry["domain"] = shown
    return sorted(groups, key=lambda group: [None, *results.steps].index(group["step"]))


def clusters(results: Results) -> list[Row]:
    """The largest groups of duplicates: the `id` of the page that they gave way to, and some `members`.

    Those whose page was then removed too, as selection may do, come last.
    """
    # In a run of version 0.1, a copy's page may itself have lost to a near-copy.
    found = results.rows(
        f"""WITH lost AS MATERIALIZED (SELECT id, duplicate_of, similarity FROM ledger WHERE duplicate_of IS NOT NULL)
        SELECT coalesce(c.duplicate_of, b.duplicate_of, a.duplicate_of) AS id, count(*) AS removed,
            min(a.similarity) AS least_similarity, min(a.id, {MEMBERS}) AS members
        FROM lost a LEFT JOIN lost b ON a.duplicate_of = b.id LEFT JOIN lost c ON b.duplicate_of = c.id
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {CANDIDATES}"""
    )
    wanted = among(each for row in found for each in (row["id"], *row["members"]))
    rows = results.rows(f"SELECT id, url, step, similarity FROM ledger WHERE {wanted}") if found else []
    gone = {row["id"] for row in rows if row["step"]}
    found = sorted(found, key=lambda row: row["id"] in gone)[:CLUSTERS]
    rows = [row for row in rows if any(row["id"] in cluster["members"] for cluster in found)]
    urls = masked_urls([row["url"] for row in rows])
    members = {row["id"]: row | {"id": str(row["id"]), "url": url} for row, url in zip(rows, urls, strict=True)}
    return [row | {"id": str(row["id"]), "members": [members[each] for each in row["members"]]} for row in found]


def masked_damage(damaged: list[Row]) -> list[str]:
    """A cause may quote the input, and a remote file's address may end in a key."""
    return redacted([f"{each['file'].partition('?')[0].rpartition('/')[2]}: {each['cause']}" for each in damaged])
