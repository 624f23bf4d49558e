"""The files to hand in: the write-up, the learning curve, the leaderboard entry, and a snapshot of the corpus."""

import hashlib
import io
import json
import re
import shlex
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cs336_data.core import pins
from cs336_data.core.atomic import atomic_path
from cs336_data.core.errors import UsageError, require_extra, require_local
from cs336_data.core.places import is_url
from cs336_data.formats import ReadOptions, read_text
from cs336_data.pii.secrets import SECRET
from cs336_data.report import evidence
from cs336_data.report.audit import AUDITS
from cs336_data.report.markdown import Markdown, render
from cs336_data.report.questions import QUESTIONS, open_questions
from cs336_data.report.redaction import redacted
from cs336_data.report.results import Location, Results, Row, only, open_run
from cs336_data.report.training import Training, read_training
from cs336_data.steps.base.step import INPUT

ANSWERS, WRITTEN, GIVEN = "answers.md", ".written.json", ".given.json"
CURVE, ENTRY, URLS = "learning_curve.png", "leaderboard.md", "snapshot/inputs.paths"
NOTHING_GIVEN: Row = {"metrics": [], "audits": [], "warc": None, "wet": None, "name": "", "link": "", "seed": 0}


def write_submission(
    run: Location,
    out: Path | None = None,
    *,
    metrics: Sequence[Path] = (),
    audits: Sequence[Path] = (),
    warc: str | None = None,
    wet: str | None = None,
    name: str | None = None,
    link: str | None = None,
    seed: int | None = None,
) -> Row:
    """Write the files into `out`, by default RUN/submission. The user's answers.md is made once and then only read.

    An argument that is left out keeps its value from the last call for that folder.
    """
    require_local(out or "")
    with open_run(run) as results:
        out, train_bin = out or results.folder / "submission", results.folder / "train.bin"
        new: Row = {"name": name, "link": link, "seed": seed}
        new |= {
            key: [str(each.absolute()) for each in paths] for key, paths in (("metrics", metrics), ("audits", audits))
        }
        for key, location in (("warc", warc), ("wet", wet)):
            new[key] = location and (
                _shareable(location) if is_url(location) else str(Path(location).expanduser().absolute())
            )
        given = _remembered(out, new)
        if given["metrics"]:
            require_extra("plot", "matplotlib", "the learning curve of --metrics")
        if warc is not None or wet is not None:  # The excerpts are kept, so the large files need not be.
            both = (given["warc"] if warc is None else warc), (given["wet"] if wet is None else wet)
            given["first"] = evidence.first_records(*both, ReadOptions(**results.recipe[INPUT]))
        training = read_training(list(map(Path, given["metrics"])), train_bin=train_bin) if given["metrics"] else None
        answers = _read_answers(out / ANSWERS)
        facts, snapshot = evidence.run_facts(results, given["seed"]), _snapshot(results)
        audited = evidence.audits_in([results.folder / AUDITS, *map(Path, given["audits"])], facts["rules"])
        values = facts | {
            "first": given.get("first") and evidence.with_one_verdict(given["first"]),
            "audits": audited,
            "training": training and _training_facts(training),
            "snapshot": snapshot,
            "classifier": evidence.own_classifier(results, given["seed"]),
        }
        unanswered = open_questions(answers, audited)
        values |= only(given, ["name", "link"]) | {"questions": QUESTIONS, "answers": answers, "open": unanswered}
        files = {
            "writeup.md": render("writeup.md", **values).encode(),
            "writeup.css": Path(__file__).with_name("templates").joinpath("writeup.css").read_bytes(),
            "snapshot/recipe.toml": redacted([read_text(results.folder / "recipe.toml")], contacts=False)[0].encode(),
            "snapshot/snapshot.json": json.dumps(snapshot, indent=2).encode() + b"\n",
            **_reproduction(snapshot),
        }
    if training:
        files[CURVE] = _curve(training)
    if training and training.validations:
        files[ENTRY] = render("leaderboard.md", **values).encode()
    # Without metrics, nothing says that an earlier curve or entry is out of date.
    _write(out, files, obsolete=[URLS, ENTRY] if training else [URLS])
    with atomic_path(out / GIVEN) as temporary:
        temporary.write_text(json.dumps(given, indent=2))
    return {
        "folder": str(out),
        "files": [ANSWERS, *files],
        "unanswered": unanswered,
        "training": values["training"],
    }


def _remembered(out: Path, new: Row) -> Row:
    """What is given now, and for the rest what earlier calls were given."""
    try:
        earlier = dict(json.loads((out / GIVEN).read_bytes()))
    except FileNotFoundError:
        earlier = {}
    except (ValueError, TypeError):
        raise UsageError(f"{out / GIVEN}: it cannot be read. Delete it, and give every option again") from None
    given = NOTHING_GIVEN | earlier | {name: value for name, value in new.items() if value not in (None, [])}
    for option in ("metrics", "audits"):
        if gone := [path for path in given[option] if not new[option] and not Path(path).exists()]:
            raise UsageError(
                f"{gone[0]}: this earlier --{option} is gone, so nothing was written. "
                f"Give --{option} again, or delete {out / GIVEN} to forget the earlier options"
            )
    return given


def _shareable(location: str) -> str:
    """An input's address without its secrets. Its host, or a local path, stays: the snapshot is no use without it."""
    if not is_url(location):
        return location
    *host, rest = redacted([location], contacts=False)[0].split("/", 3)
    return "/".join([*host, redacted([f"/{rest}"])[0][1:]])


def _training_facts(training: Training) -> Row:
    best = min(training.validations, key=lambda metric: metric.val_loss or 0, default=None)
    return {
        "frozen": False if training.departures else None if training.unverified else True,
        "unverified": training.unverified,
        "trainer": training.trainer,
        "departures": training.departures,
        "best_val_loss": best and best.val_loss,
        "best_step": best.step if best and training.has_steps else None,
        "final_val_loss": best and training.validations[-1].val_loss,
        "steps": max((metric.step for metric in training.metrics), default=0) if training.has_steps else None,
        "hours": max((metric.seconds or 0 for metric in training.metrics), default=0) / 3600,
        "device": training.device,
    }


def _curve(training: Training) -> bytes:
    from cs336_basics.curve import plot_learning_curve

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, CURVE)
        title = "not the frozen settings" if training.departures else ""
        plot_learning_curve(training.metrics, path, title=title, by_step=training.has_steps)
        return path.read_bytes()


def _snapshot(results: Results) -> Row:
    summary, train_bin = results.summary, results.folder / "train.bin"
    return {
        **only(summary, ["tokens", "dtype", "models", "versions"]),
        "seed": results.recipe["seed"],
        "train_bin_sha256": pins.sha256(train_bin) if train_bin.exists() else None,
        "inputs": [
            {
                "location": _shareable(source["location"]),
                "size": source["size"],
                "fingerprint": f"{source['fingerprint']:016x}",
            }
            for source in summary["inputs"]
        ],
    }


def _reproduction(snapshot: Row) -> dict[str, bytes]:
    """A script that builds the corpus again and checks it. A crawl's URLs go in a list: no command line holds them."""
    locations = [source["location"] for source in snapshot["inputs"]]
    urls = [each for each in locations if each.startswith(("http://", "https://"))]
    inputs = [shlex.quote(each) for each in locations if not each.startswith(("http://", "https://"))]
    inputs += ['"$here/inputs.paths"'] if urls else []
    script = io.StringIO()
    script.write(
        '#!/bin/sh\n# Usage: sh reproduce.sh OUT\nout="${1:?give a folder for the run}"\nhere=$(dirname "$0")\n'
    )
    if any(SECRET in each for each in locations):
        script.write(f"echo 'Inputs with {SECRET} in their address need a new key or signature there.' >&2\n")
    script.write(" \\\n    ".join(['cs336-data run --recipe "$here/recipe.toml" --out "$out" --', *inputs]))
    script.write(" || [ $? = 3 ] || exit 1\n")
    if digest := snapshot["train_bin_sha256"]:
        script.write(f'cd "$out" && echo "{digest}  train.bin" | sha256sum -c\n')
    listed = {URLS: "".join(f"{url}\n" for url in urls).encode()} if urls else {}
    return {"snapshot/reproduce.sh": script.getvalue().encode(errors="surrogateescape"), **listed}


def _read_answers(path: Path) -> dict[str, Markdown]:
    """What stands under each `## KEY` heading, less the comment that holds the question."""
    if not path.exists():
        return {}
    keys = "|".join(map(re.escape, QUESTIONS))
    parts = re.split(rf"(?im)^[ \t]*#+[ \t]*({keys})[ \t]*$", re.sub(r"(?s)<!--.*?-->", "", read_text(path)))
    answers: dict[str, Markdown] = {}
    for key, text in zip(parts[1::2], parts[2::2], strict=True):
        if text.strip():
            answers[key.lower()] = Markdown(f"{answers.get(key.lower(), '')}\n\n{text.strip()}".strip())
    return answers


def _write(out: Path, files: dict[str, bytes], *, obsolete: list[str]) -> None:
    """Replace only what an earlier call wrote and nobody has edited since. Such a file goes if `obsolete`."""
    try:
        earlier: dict[str, list[str]] = json.loads((out / WRITTEN).read_bytes())
    except (FileNotFoundError, ValueError):
        earlier = {}
    hashes = {name: [hashlib.sha256(data).hexdigest()] for name, data in files.items()}
    stale = [name for name in obsolete if name not in files and (out / name).exists()]
    for name in files:
        if (out / name).exists() and pins.sha256(out / name) not in earlier.get(name, []) + hashes[name]:
            raise UsageError(
                f"{out / name}: it has your edits, or is not from this command, so nothing was written. "
                f"Put your text in {ANSWERS} and move this file away, or give another --out"
            )

    def put(name: str, data: bytes) -> None:
        with atomic_path(out / name) as temporary:
            temporary.write_bytes(data)

    # Both versions count as ours until the last file is in place, so a kill does not pass for an edit.
    put(WRITTEN, json.dumps(earlier | {name: earlier.get(name, []) + hashes[name] for name in files}).encode())
    for name, data in files.items():
        put(name, data)
    for name in stale:
        if pins.sha256(out / name) in earlier.get(name, []):
            (out / name).unlink()
    put(WRITTEN, json.dumps(earlier | hashes).encode())
    if not (out / ANSWERS).exists():
        intro = "<!-- Write your answers in Markdown under the headings, then run `cs336-data submission` again. -->\n"
        put(
            ANSWERS, "".join([intro, *(f"\n## {key}\n<!-- {text} -->\n\n" for key, text in QUESTIONS.items())]).encode()
        )
