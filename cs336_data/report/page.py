"""report.html: one file that holds its data, style and script, and that may load nothing."""

import base64
import hashlib
import json
from pathlib import Path
from string import Template

import orjson

from cs336_data.core.places import is_remote, place_of
from cs336_data.pipeline.remote_folder import replace_report
from cs336_data.pipeline.written import REPORT, Written
from cs336_data.report import overview
from cs336_data.report.examples import examples
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Location, Row, only, open_run
from cs336_data.report.selected import selection
from cs336_data.report.what_if import what_if

STATIC = Path(__file__).with_name("static")
SCRIPTS = ("elements.js", "estimate.js", "thresholds.js", "examples.js", "selection.js", "sections.js")
TOTALS = ("documents_in", "documents_out", "bytes_in", "tokens", "distinct_tokens", "lines_removed")
MOST_DAMAGED = 50


def report_data(run: Location) -> Row:
    """Everything that the page shows. Secrets and contact details are masked."""
    with open_run(run) as results:
        if results.is_annotated:
            results.apply_verdicts()
        summary, clusters, selected = results.summary, overview.clusters(results), selection(results)
        wanted = [cluster["id"] for cluster in clusters] + (selected["most_copies"] if selected else [])
        drawn, named = examples(results, list(map(int, wanted)))
        return {
            "name": results.folder.resolve().name,
            **only(summary, [*TOTALS, "stages", "versions"]),
            "annotated": results.is_annotated,
            "warnings": redacted(summary["warnings"]),
            "models": {setting: pin.rpartition("/")[2] for setting, pin in summary["models"].items()},
            "inputs": len(summary["inputs"]),
            "damaged_inputs": len(summary["damaged"]),
            "damaged": overview.masked_damage(summary["damaged"][:MOST_DAMAGED]),
            "funnel": overview.explained_funnel(results),
            "generated": overview.generated(results),
            "languages": overview.languages(results),
            "domains": overview.domains(results),
            "clusters": clusters,
            "selection": selected,
            "examples": drawn,
            "pages": named,
            "what_if": what_if(results),
        }


def render(data: Row) -> str:
    def source(name: str) -> str:
        return (STATIC / name).read_text(encoding="utf-8")

    script = "\n".join(map(source, SCRIPTS))
    return Template(source("report.html")).substitute(
        style=source("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without a "<", nothing in the data can end its element. The script writes it to the page only as text.
        data=json.dumps(data | {"what_if": None}, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
        # Mostly numbers, which orjson writes many times faster. It refuses the stray bytes that a file's name may hold.
        sliders=orjson.dumps(data["what_if"]).decode().replace("<", "\\u003c"),
    )


def write_report(run: Location) -> Path:
    """Write RUN/report.html, and return its path."""
    page = render(report_data(run))
    if is_remote(folder := place_of(run)):
        return replace_report(folder, page.encode())
    return Written.load(folder).write(REPORT, page.encode())
