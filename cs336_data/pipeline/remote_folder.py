"""A run whose results go to a URL. They are made in a run folder inside the work folder, uploaded, and deleted here."""

import hashlib
from pathlib import Path

import platformdirs

from cs336_data.core.places import full_name
from cs336_data.core.upload import Upload
from cs336_data.engine.tasks import Progress
from cs336_data.formats.runs import MARKER, SUMMARY, TABLES
from cs336_data.pipeline.written import EDITABLE, REPORT, Written

RECORD = f"{MARKER}/uploaded.json"


def default_work() -> Path:
    return platformdirs.user_cache_path("cs336-data-work")


def local_twin(place: Path, work: Path) -> Path:
    """It has the same name, which the report shows."""
    return work / MARKER / hashlib.sha256(full_name(place).encode()).hexdigest()[:24] / (place.name or "run")


class RemoteRun(Upload):
    def __init__(self, place: Path) -> None:
        super().__init__(place, RECORD, editable=EDITABLE)

    def holds(self, key: str) -> bool:
        """As `RunFolder.holds`, but it knows a result by its size."""
        self.look()
        tables = {name for name in self.sizes if name.partition("/")[0] in TABLES and name.endswith(".parquet")}
        whole = all(self.has(name) or (name in EDITABLE and name in self.sizes) for name in self.files)
        if self.key == key and whole and self.files.keys() >= tables:
            return True
        self.require_ours([*tables, *EDITABLE, "train.bin", SUMMARY])
        return False

    def take(self, twin: Path, progress: Progress | None) -> None:
        """Move the local results there."""
        written = Written.load(twin)
        self.send(twin, written.files, written.key, last=SUMMARY, progress=progress)
        written.delete_results()


def replace_report(place: Path, page: bytes) -> Path:
    RemoteRun(place).replace(REPORT, page)
    return place / REPORT
