"""Files that come from elsewhere: where they live, how they get there, and which model a reference means."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from cs336_basics import gpt2
from cs336_data.core import pins
from cs336_data.core.atomic import atomic_path, private_temporary_folder
from cs336_data.core.errors import DataError, UsageError

FASTTEXT_ROLES = ("language", "nsfw", "toxic", "quality")
ROLES = (*FASTTEXT_ROLES, "adult", "spam")
BUNDLED = Path(__file__).parents[1] / "models"
COURSE_FOLDERS = (Path("/data/classifiers"), Path("/data/paloma"), Path("/shared-data"))
HUB = "https://huggingface.co"
FASTTEXT = "https://dl.fbaipublicfiles.com/fasttext/supervised-models"
# Hashing a smaller file takes no time worth saving.
REMEMBER_HASH_FROM_BYTES = 16 << 20


def home() -> Path:
    """The folder that holds the assets."""
    if chosen := os.environ.get("CS336_DATA_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return _usable(Path(platformdirs.user_cache_dir("cs336-data")), "assets")


def _usable(cache: Path, name: str) -> Path:
    """The cache, or a temporary one of this name if it cannot be made."""
    nearest = next(folder for folder in (cache, *cache.parents) if os.access(folder, os.F_OK))
    # A cache that is there already may be read-only and hold all that is needed.
    usable = nearest.is_dir() and (nearest == cache or os.access(nearest, os.W_OK))
    return cache if usable else private_temporary_folder() / name


@dataclass(frozen=True, kw_only=True)
class Asset:
    name: str
    file_name: str
    url: str
    role: str
    size: int = 0
    """0 when unknown. Likewise `sha256` may be empty: a download from the Hub is checked against the Hub's."""
    sha256: str = ""
    by_default: bool = True
    for_assignment: bool = False
    """The assignment's functions use it, but a run does not unless its recipe names it."""

    @property
    def path(self) -> Path:
        return home() / self.file_name

    def verify(self, path: Path) -> None:
        size = path.stat().st_size
        if not size or self.size not in (0, size):
            raise DataError(f"it has {size:,} bytes" + (f", not {self.size:,}" if self.size else ""))
        if self.sha256 and (found := digest_of(path)) != self.sha256:
            raise DataError(f"its sha256 is {found}, not {self.sha256}")
        if self.role in ROLES and not self.sha256:
            from cs336_data.classifier.model_file import read_model

            read_model(path)  # With no hash to go by, a copy that is cut short must still not become the default.


GPT2 = Asset(
    name="gpt2",
    file_name=gpt2.FILE_NAME,
    url=f"{HUB}/{gpt2.REPOSITORY}/resolve/{gpt2.REVISION}/tokenizer.json",
    role="tokenizer",
    size=1_355_256,
    sha256="8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6",
)
VALIDATION = Asset(
    name="paloma",
    file_name="tokenized_paloma_c4_100_domains_validation.bin",
    url=f"{HUB}/datasets/brunborg/cs336-a4/resolve/main/tokenized_paloma_c4_100_domains_validation.bin",
    role="validation",
    size=19_522_804,
)
# Of the models for one role, "auto" takes the first that is present.
ASSETS = (
    GPT2,
    Asset(
        name="lid.176.bin",
        file_name="lid.176.bin",
        url=f"{FASTTEXT}/lid.176.bin",
        role="language",
        size=131_266_198,
        sha256="7e69ec5451bc261cc7844e49e4792a85d7f09c06789ec800fc4a44aec362764e",
    ),
    Asset(
        name="lid.176.ftz",
        file_name="lid.176.ftz",
        url=f"{FASTTEXT}/lid.176.ftz",
        role="language",
        size=938_013,
        sha256="8f3472cfe8738a7b6099e8e999c3cbfae0dcd15696aac7d7738a8039db603e83",
        by_default=False,
    ),
    Asset(
        name="dolma-nsfw",
        file_name="dolma_fasttext_nsfw_jigsaw_model.bin",
        url=f"{HUB}/allenai/dolma-jigsaw-fasttext-bigrams-nsfw/resolve/main/model.bin",
        role="nsfw",
        for_assignment=True,
    ),
    Asset(
        name="dolma-hatespeech",
        file_name="dolma_fasttext_hatespeech_jigsaw_model.bin",
        url=f"{HUB}/allenai/dolma-jigsaw-fasttext-bigrams-hatespeech/resolve/main/model.bin",
        role="toxic",
        for_assignment=True,
    ),
    VALIDATION,
    Asset(
        name="wikipedia-urls",
        file_name="enwiki-20240420-extracted_urls.txt.gz",
        url="https://nlp.stanford.edu/data/nfliu/cs336-spring-2024/assignment4/enwiki-20240420-extracted_urls.txt.gz",
        role="links",
        by_default=False,
    ),
)


def named(names: Sequence[str]) -> list[Asset]:
    """The assets with these names. No names stand for the usual ones."""
    known = {name: asset for asset in ASSETS for name in (asset.name, asset.file_name)}
    if unknown := [name for name in names if name not in known]:
        raise UsageError(f"'{unknown[0]}' is not an asset; the assets are {', '.join(asset.name for asset in ASSETS)}")
    return [known[name] for name in names] or [asset for asset in ASSETS if asset.by_default]


def digest_of(path: Path) -> str:
    """A file's sha256. A large file's is kept until the file changes."""
    status = path.stat()
    if status.st_size < REMEMBER_HASH_FROM_BYTES:
        return pins.sha256(path)
    state = (str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    note = home() / "hashes" / hashlib.sha256(repr(state).encode()).hexdigest()
    with suppress(OSError):
        if remembered := note.read_text():
            return remembered
    digest = pins.sha256(path)
    with suppress(OSError), atomic_path(note) as temporary:  # A shared assets folder may be read-only.
        temporary.write_text(digest)
    return digest


def _bundled(role: str, pinned_hash: str = "") -> Path:
    """Today's model, or the earlier release's that a pin names, so that its runs can be repeated and audited."""
    suffix = "ftz" if role in FASTTEXT_ROLES else "npz"
    earlier = BUNDLED / "earlier" / f"{role}-{pinned_hash[:12]}.{suffix}"
    return earlier if pinned_hash and earlier.is_file() else BUNDLED / f"{role}.{suffix}"


def is_todays_bundled(role: str, reference: str) -> bool:
    return pins.name_of(reference) == "bundled" and _bundled(role, pins.hash_of(reference)) == _bundled(role)


def _auto(role: str) -> str:
    return next((asset.name for asset in ASSETS if asset.role == role and asset.path.is_file()), "bundled")


def _resolve(role: str, reference: str) -> tuple[str, Path]:
    if role not in ROLES:
        raise UsageError(f"'{role}' is not a model role; the roles are {', '.join(ROLES)}")
    name = pins.name_of(reference)
    published = {asset.name: asset for asset in ASSETS if asset.role == role}
    name = _auto(role) if name == "auto" else name
    if name in published and published[name].path.is_file():
        return name, published[name].path
    path = _bundled(role, pins.hash_of(reference)) if name == "bundled" else Path(name).expanduser().absolute()
    if path.is_file():
        return (name if name == "bundled" else str(path)), path
    if name in published:
        raise DataError(f"The {role} model {name} is not in {home()}. Fetch it with: cs336-data assets {name}")
    names = ", ".join(["auto", "bundled", *published])
    raise UsageError(f"{path}: no such file. A {role} model is a file or one of: {names}")


def model_path(role: str, reference: str = "auto") -> Path:
    """The file that a reference means, without hashing it or using the network.

    A reference is "auto" (the published model once fetched, else the bundled one), "bundled", a published model's
    name or a path, with or without a pin.
    """
    return _resolve(role, reference)[1]


def pin_model(role: str, reference: str = "auto") -> str:
    """The reference as `NAME@sha256:HASH`, which means the same bytes on any machine and at any later time."""
    name, path = _resolve(role, reference)
    return pins.pin(reference, name, digest_of(path))


def is_stock(reference: str) -> bool:
    """Whether a model is bundled or one that we fetch, and not the user's own."""
    return pins.name_of(reference) in {"auto", "bundled", *(asset.name for asset in ASSETS)}


class Holding(NamedTuple):
    role: str
    name: str
    state: str
    """One of missing, damaged, linked and present."""
    size: int
    in_use: bool
    """Whether a function that is given no other model or tokenizer gets this one."""
    path: Path


def inventory() -> list[Holding]:
    """Every asset and bundled model. Uses no network."""
    holdings = []
    bundled = (Asset(name="bundled", file_name=str(_bundled(role)), url="", role=role) for role in ROLES)
    order = ["tokenizer", *ROLES, "validation", "links"]
    for asset in sorted([*ASSETS, *bundled], key=lambda asset: order.index(asset.role)):
        state, size = "missing", 0
        if asset.path.is_file():
            damaged = asset in ASSETS and _fault(asset, asset.path)
            state = "damaged" if damaged else "linked" if asset.path.is_symlink() else "present"
            size = asset.path.stat().st_size
        in_use = state != "missing" and (asset is GPT2 or (asset.role in ROLES and asset.name == _auto(asset.role)))
        holdings.append(Holding(asset.role, asset.name, state, size, in_use, asset.path))
    return holdings


class NotOnHub(DataError):
    """The Hub answered, and has no such file."""


def hub_file(repository: str, file_name: str, *, revision: str | None = None) -> Path:
    """A small file of a Hugging Face model, through the Hub's own client, which knows the user's login and cache."""
    from huggingface_hub import hf_hub_download

    with _asking_hub(f"{file_name} of {repository}") as options:
        return Path(hf_hub_download(repository, file_name, revision=revision, **options))


@cache
def hub_folder(repository: str, patterns: tuple[str, ...]) -> Path:
    """The same for all of a model's files that match some patterns."""
    from huggingface_hub import snapshot_download

    with _asking_hub(repository) as options:
        return Path(snapshot_download(repository, allow_patterns=list(patterns), ignore_patterns="*/*", **options))


@contextmanager
def _asking_hub(wanted: str) -> Iterator[dict[str, Any]]:
    """Gives the client's options, and turns its errors into ours."""
    from huggingface_hub.constants import HF_HUB_CACHE, HF_TOKEN_PATH

    folder = _usable(Path(HF_HUB_CACHE), "hub")
    # The client fails on a login file that it cannot reach.
    token = None if os.access(HF_TOKEN_PATH, os.R_OK) or folder == Path(HF_HUB_CACHE) else os.getenv("HF_TOKEN", False)
    try:
        yield {"cache_dir": folder, "token": token}
    except Exception as error:  # Its errors share no base class.
        cause = " ".join(str(error).split())
        answers = (getattr(source, "response", None) for source in (error, error.__cause__))
        kind = NotOnHub if any(answer is not None and answer.status_code == 404 for answer in answers) else DataError
        raise kind(f"Cannot get {wanted} from the Hugging Face Hub: {cause}") from error


def _fault(asset: Asset, path: Path) -> str:
    """Why this file is not the asset, or "" if it is."""
    try:
        asset.verify(path)
    except (DataError, OSError) as error:
        return f"{path}: {str(error).removeprefix(f'{path}: ')}"
    return ""


def fetch(
    asset: Asset,
    *,
    folders: Sequence[Path] = COURSE_FOLDERS,
    mirror: str = "",
    offline: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> str:
    """Make a checked copy of the asset present, and say how: "present", "linked" or "downloaded".

    A copy in one of `folders` is linked. `mirror` is the URL of a folder to download from in place of the makers'.
    """
    if not _fault(asset, asset.path):
        return "present"
    from filelock import FileLock

    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / f".{asset.file_name}.lock"):
        if not _fault(asset, asset.path):
            return "present"
        faults = []
        for source in (folder.absolute() / asset.file_name for folder in folders):
            if os.access(source, os.R_OK):
                if not (fault := _fault(asset, source)):
                    with atomic_path(asset.path) as temporary:
                        temporary.symlink_to(source.resolve())
                    return "linked"
                faults.append(fault)
        try:
            if offline:
                raise DataError(f"no good {asset.file_name} in {', '.join(map(str, folders))}")
            _download(asset, mirror, progress)
        except DataError as error:
            raise DataError("; ".join([*faults, str(error)])) from error
    return "downloaded"


def _download(asset: Asset, mirror: str, progress: Callable[[int, int], None]) -> None:
    if asset is GPT2 and not mirror:
        source = hub_file(gpt2.REPOSITORY, "tokenizer.json", revision=gpt2.REVISION)
        if fault := _fault(asset, source):
            raise DataError(fault)
        with atomic_path(asset.path) as temporary:
            shutil.copyfile(source, temporary)
        return
    from cs336_data.core.http import download

    url = asset.url.replace(HUB, os.environ.get("HF_ENDPOINT", HUB).rstrip("/"))
    url = f"{mirror.rstrip('/')}/{asset.file_name}" if mirror else url
    download(url, asset.path, verify=asset.verify, progress=progress)
