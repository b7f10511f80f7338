"""The public data sets of the two papers, downloaded once into the user's cache."""

import dataclasses
import shutil
import urllib.parse
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

from das_jax.support import files
from das_jax.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Source:
    """Where a published data set is downloaded from."""

    title: str
    base_url: str
    downloads: Mapping[str, str | None]  # Each file's SHA-256, where it is known.
    members: tuple[str, ...] = ()  # What to take from a zip archive, one file a split.
    pooled: tuple[str, ...] = ()  # The files to split, in a copy that has no `train`.
    min_label_count: int = 100


_DECEPTION = (
    "https://raw.githubusercontent.com/danishpruthi/deceptive-attention/"
    "8c8823efab5a65ea85a9c04130b3622711d2fac5/src/"
)
SOURCES = {
    "cail2018": Source(
        "CAIL2018",
        "https://cail.oss-cn-qingdao.aliyuncs.com/",
        {"CAIL2018_ALL_DATA.zip": None},
        tuple(
            f"final_all_data/exercise_contest/data_{split}.json"
            for split in ("train", "valid", "test")
        ),
    ),
    "medical_dialogue": Source(
        "the Chinese medical dialogue data",
        "https://raw.githubusercontent.com/Toyhom/Chinese-medical-dialogue-data/"
        "26724a4357fcd142f0cab81188cacf1a2dd8a827/",
        {
            "Data_数据/Andriatria_男科/男科5-13000.csv": None,
            "Data_数据/IM_内科/内科5000-33000.csv": None,
            "Data_数据/OAGD_妇产科/妇产科6-28000.csv": None,
            "Data_数据/Oncology_肿瘤科/肿瘤科5-10000.csv": None,
            "Data_数据/Pediatric_儿科/儿科5-14000.csv": None,
            "Data_数据/Surgical_外科/外科5-14000.csv": None,
        },
        pooled=("*.csv",),
    ),
    "gender": Source(
        "the gender task",
        _DECEPTION + "classification_tasks/data/pronoun/",
        {
            "dev.txt": "b04f8ba24d0998eb653ac00590db4f076e830483dffcc5cdb62a46a4116a04ec",
            "test.txt": "b2ce3405c8dc682f01398055ffa6d5210f7bfe3eafd59b5163b429ebf8d1a9ff",
            "train.txt": "54381cfea8cab0d5cab7d6607eb2a143d659af1ca03b8766a570eb7ce535157e",
        },
    ),
    "sst_wiki": Source(
        "SST+Wiki",
        _DECEPTION + "classification_tasks/data/sst-wiki/",
        {
            "dev.txt": "fdeb09c33c2577c7e6ec0dbfc6a3f02dcce059bd7093f3422b1213abdd78ceae",
            "dev.txt.block": "b43defeb7731d8d811fcac9de2b13db2ac7ed4e6f58172d9c33e3d941589c49d",
            "test.txt": "ffb5d36e27b8aa134553b07a5286c196e6f253eadb35d9c97e827f9bf64288e5",
            "test.txt.block": "3c8e4373e069110cdedd79c741837f03b9512ee57f92fb7588d09c89d6c7f92b",
            "train.txt": "a2fd9ae461438e7497ebd329dfa4d2220bdb1015d2af7a31001d65c48a9191eb",
            "train.txt.block": "aad97aeba169e9a80caaa067aab40852008451f720d30563005be33afbe984d3",
        },
    ),
    "occupation": Source(
        "the occupation task",
        _DECEPTION + "classification_tasks/data/occupation-classification/",
        {
            "dev.txt": "62c9d43b059d5b89d426084e66c71e7e56e864d02b166aa15cdc81a18fa46cd6",
            "dev.txt.block": "e5d0b4df70092bb0a793276044d9dc4cb268a3483d7bd9c1066dcf058ee7770f",
            "test.txt": "5f8555736dc0de4c6d9ed187741ccb454b352385353bc890c37a0ecb4606e02b",
            "test.txt.block": "49bc062bfed4ec2fb6835486f5ad8faeef235beecc95edd1c65789c8f1a3e3f6",
        },
        pooled=("dev.txt", "test.txt"),
    ),
    "en_de": Source(
        "Multi30K English-German",
        _DECEPTION + "seq2seq_tasks/data/",
        {
            "dev.en-de.align": "a926eac2d39142a6426a15e8cb95dae543ea07f76198a982a0cd73e25dce9309",
            "dev.en-de.src": "1daee2ef370d95a53d9c886a70ed3dc3908f5d039595ab1c2ac4975a7e1f2039",
            "dev.en-de.trg": "2c9eefbd77044ad184c8edbabced6e909935a1bd37939782a63d2fc21af68049",
            "test.en-de.align": "7fdf3e760a30a5022e5961f52b5edfb506efbc56ac2e2312847f56997a10262e",
            "test.en-de.src": "77d0ee870b18cd9fb838fc3e20403d6d4d488760089f730f1888a320c269e83d",
            "test.en-de.trg": "a955dfb069bf7cc264aed5ad50288386c2ee09a1cf2ca371709d10d5808c1904",
            "train.en-de.align": "6e6ccc86b602d0fc88de5196337b8baa21b91d729e1dc3698d9160b459988a82",
            "train.en-de.src": "c4cdbdf3ac2c5f09006a4c2ac8a89d6f3fe7d7de968af627eb05e6ff54b15633",
            "train.en-de.trg": "c5f3b962e39c818ccbd14610000080735a34c90174c1783416ac39c68f323071",
        },
    ),
}

_TIMEOUT_SECONDS = (4, 60)  # To connect, and between two pieces of the answer.
_ARCHIVE_ERRORS = zipfile.BadZipFile, zlib.error, KeyError


def download(name: str) -> list[Path]:
    """The data files of a source, fetched unless the cache has them."""
    import pooch
    import requests

    source = SOURCES[name]
    folder = files.cache_folder("data") / name
    pooch.get_logger().setLevel("WARNING")
    paths: list[Path] = []
    for item, checksum in source.downloads.items():
        url, path = source.base_url + urllib.parse.quote(item), folder / Path(item).name
        try:
            downloader = pooch.HTTPDownloader(progressbar=True, timeout=_TIMEOUT_SECONDS)
            pooch.retrieve(url, checksum, path.name, folder, downloader=downloader)
            _check_not_a_page(path)
            paths += [_extracted(path, member) for member in source.members] or [path]
        except (requests.RequestException, ValueError, *_ARCHIVE_ERRORS) as error:
            path.unlink(missing_ok=True)
            cause = "wrong checksum" if type(error) is ValueError else type(error).__name__
            raise UserError(
                f"Could not download {source.title} from {url} "
                f"({error if isinstance(error, UserError) else cause}). Repeat the command. If "
                "this machine is offline, fetch the data elsewhere and add --data=FILE_OR_FOLDER."
            ) from error
    return paths


def _check_not_a_page(path: Path) -> None:
    """A proxy's login page would otherwise stay in the cache for a file that has no checksum."""
    with path.open("rb") as file:
        if file.read(100).lstrip()[:1] in (b"<", b""):
            raise UserError("a web page or nothing came in its place")


def _extracted(archive: Path, member: str) -> Path:
    """Not by pooch, which takes a file that it was stopped from finishing for a whole one."""
    path = archive.with_name(f"{archive.name}.unzip") / member
    with zipfile.ZipFile(archive) as opened:
        if not path.exists() or path.stat().st_size != opened.getinfo(member).file_size:
            with (
                files.atomic(path) as draft,
                draft.open("wb") as out,
                opened.open(member) as packed,
            ):
                shutil.copyfileobj(packed, out)
    return path
