"""Find a page in the ledger, by URL, id or token offset, and account for it."""

import re
from urllib.parse import unquote

from cs336_data.core.errors import UsageError
from cs336_data.report.fates import fate_of
from cs336_data.report.results import Results, Row, only
from cs336_data.urls import canonical, domain_of, host_of, path_of

MOST_PAGES, MOST_CANDIDATES, SUGGESTIONS = 100, 20_000, 5
LONGEST_CHAIN = 3  # In a run of version 0.1: same URL, then same text, then nearly the same.
BRIEF = ("url", "step", "reason", "copies", "offsets")


def explain(results: Results, ids: list[int]) -> list[Row]:
    """Each page's fate. `duplicate_of` leads from a duplicate, page by page, to the one that outlasted them all."""
    rows, sampled = results.pages(ids), results.samples(ids)
    linked: dict[int, Row] = dict(rows)
    for _ in range(LONGEST_CHAIN):
        if wanted := {row["duplicate_of"] for row in linked.values()} - {None, *linked}:
            absent = {each: {"id": each, "duplicate_of": None, "earlier_run": True} for each in wanted}
            linked |= absent | results.pages(wanted)
    fates = []
    for row in (rows[each] for each in ids if each in rows):
        fate, chain = fate_of(results, row, sampled.get(row["id"])), list[Row]()
        while row["duplicate_of"] and len(chain) < LONGEST_CHAIN:
            similarity, row = row["similarity"], linked[row["duplicate_of"]]
            chain.append(
                {
                    "id": str(row["id"]),
                    **only(row, BRIEF),
                    "similarity": similarity,
                    "earlier_run": "earlier_run" in row,
                }
            )
        fates.append(fate | {"duplicate_of": chain})
    return fates


def by_id(results: Results, page_id: str) -> Row:
    """In decimal, as SQL prints it, or in the 16 hex digits of an export."""
    text = page_id.strip().lower()
    forms = (("[0-9]{1,20}", 10), ("[0-9a-f]{16}", 16))
    if not (ids := [int(text, base) for form, base in forms if re.fullmatch(form, text) and int(text, base) < 2**64]):
        raise UsageError(f"{page_id}: an id is a 64-bit number, in decimal or in 16 hex digits")
    return {"pages": (pages := explain(results, ids)), "found": len(pages)}


def by_token(results: Results, offset: int) -> Row:
    """The page that holds a token of train.bin, counted from 0."""
    if not 0 <= offset < results.summary["tokens"]:
        raise UsageError(f"--token {offset}: train.bin holds tokens 0 to {results.summary['tokens'] - 1}")
    rows = results.find(
        f"""SELECT id, filename, start FROM (SELECT id, filename, tokens, unnest(offsets) AS start FROM filed)
        WHERE start <= {offset:d} AND {offset:d} < start + tokens"""
    )
    pages = explain(results, [row["id"] for row in rows])
    return {"pages": pages, "found": len(pages), "token_in_page": offset - rows[0]["start"] if rows else None}


def by_url(results: Results, pasted: str) -> Row:
    """The pages at a URL, kept ones first, or else `suggestions`. `exact` is false for another spelling."""
    pasted = pasted.encode(errors="replace").decode()
    url = _unwrapped(pasted)
    if not url:
        raise UsageError("the URL is empty")
    # Any spelling holds this word, which spares reading a large site's every URL into Python.
    word = max(re.findall("[a-z0-9]+", unquote(re.split("[?#&]", path_of(url))[0]).lower()), key=len, default="")
    candidates = []
    for domain in {domain_of(pasted), domain_of(url), domain_of("www." + host_of(url))}:
        candidates += results.find(
            f"""SELECT id, filename, url, step IS NULL AS kept FROM filed WHERE domain = ? AND contains(lower(url), ?)
            ORDER BY url IN (?, ?) DESC, contains(lower(url), ?) DESC, length(url), id LIMIT {MOST_CANDIDATES}""",
            *(domain, word, pasted, url, host_of(url).removeprefix("www.") + "/"),
        )
    for key, spelling in ((canonical, pasted), (canonical, url), (_loose, url)):
        wanted = key(spelling)
        if matches := sorted((row for row in candidates if key(row["url"]) == wanted), key=lambda row: not row["kept"]):
            pages = explain(results, [row["id"] for row in matches[:MOST_PAGES]])
            return {"pages": pages, "found": len(matches), "exact": key is canonical}
    return {"pages": [], "found": 0, **_nearby(results, url, domain_of(url))}


def _unwrapped(pasted: str) -> str:
    """Without the brackets, quotes, link syntax and punctuation that come along with a copied address."""
    url = pasted.strip().removeprefix("view-source:")
    if link := re.fullmatch(r"\[.*\]\((.+)\)\.?", url):
        url = link[1]
    url = url.lstrip("<(\"'`“‘ ").rstrip(">\"'`”’.,; ")
    return url.removesuffix(")") if url.count(")") > url.count("(") else url


def _loose(url: str) -> str:
    """Ignores what a person would: scheme, `www.`, case, escapes and a final slash."""
    url = url.replace("&amp;", "&")
    path, mark, query = canonical(url if "://" in url else f"http://{url}").partition("?")
    return unquote(path.removeprefix("www.").rstrip("/.") + mark + query).casefold()


def _nearby(results: Results, url: str, domain: str) -> Row:
    """What the run has of this domain, or else the domains that are spelled most like it."""
    (site,) = results.rows(
        f"""SELECT count(*) AS pages, count(*) FILTER (step IS NULL) AS kept,
            max_by(url, jaro_similarity(right(lower(url), 80), right($2, 80)), {SUGGESTIONS}) AS urls
        FROM ledger WHERE domain = $1 AND url != ''""",
        domain,
        url.lower(),
    )
    suggestions = site.pop("urls")
    if not suggestions:
        rows = results.rows(
            f"""SELECT DISTINCT domain, jaro_winkler_similarity(domain, $1) AS likeness FROM ledger
            WHERE prefix(domain, left($1, 3)) AND likeness > 0.9 ORDER BY 2 DESC, 1 LIMIT {SUGGESTIONS}""",
            domain,
        )
        suggestions = [row["domain"] for row in rows]
    damaged = len(results.summary["damaged"])
    return {
        "domain": {"name": domain, **site},
        "suggestions": list(dict.fromkeys(suggestions)),
        "damaged_inputs": damaged,
    }
