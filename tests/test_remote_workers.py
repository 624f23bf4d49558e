import subprocess
import sys

SCRIPT = """
import sys

import fsspec
from fsspec.asyn import AsyncFileSystem

from cs336_data import run

local = fsspec.filesystem("file")


class Bucket(AsyncFileSystem):
    protocol, root_marker = "bucket", "/"

    async def _info(self, path, **_):
        return local.info(self._strip_protocol(path))

    async def _ls(self, path, detail=True, **_):
        return local.ls(self._strip_protocol(path), detail)

    async def _cat_file(self, path, start=None, end=None, **_):
        return local.cat_file(self._strip_protocol(path), start, end)


fsspec.register_implementation("bucket", Bucket)
result = run(f"bucket://{sys.argv[1]}/in", f"{sys.argv[1]}/out", recipe="tokenize-only", workers=2)
print(result.summary["documents_in"])
"""


def test_forked_workers_read_from_an_asynchronous_file_system(tmp_path):
    """S3 and its kin run on a thread of the driver's, which a forked worker does not inherit."""
    (tmp_path / "in").mkdir()
    for name in "ab":
        (tmp_path / f"in/{name}.jsonl").write_text(f'{{"text": "{name}"}}\n')
    assert subprocess.check_output([sys.executable, "-c", SCRIPT, tmp_path], text=True, timeout=90).strip() == "2"
