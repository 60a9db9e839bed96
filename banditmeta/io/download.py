"""The official MovieLens archives, fetched once into the user's cache."""

import sys
from pathlib import Path

ADDRESS = "https://files.grouplens.org/datasets/movielens"

#: Each edition's SHA-256, as TensorFlow Datasets and other public code state it.
EDITIONS = {
    "100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "10m": "813c411ccb6122564edfe752e7f80c4dcc5aa25fa94c93622f6877a7ba252862",
    "20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "25m": "8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "32m": "e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
    "latest-small": "696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}

LICENCE = (
    "MovieLens belongs to GroupLens, University of Minnesota. Its licence allows research use, asks you to cite "
    "Harper and Konstan (2015), doi 10.1145/2827872, and restricts commercial use and redistribution. "
    "The full terms are in the README inside the archive."
)


def fetch(edition: str) -> Path:
    """The edition's zip, downloaded and checked unless it is in the cache (`BANDITMETA_CACHE` moves that)."""
    import pooch

    name = f"ml-{edition}.zip"
    cache = pooch.create(
        pooch.os_cache("banditmeta"),
        ADDRESS,
        registry={name: EDITIONS[edition]},
        env="BANDITMETA_CACHE",
        retry_if_failed=2,
    )
    is_new = not (cache.abspath / name).exists()
    pooch.get_logger().setLevel("WARNING")
    by_hand = f"get {ADDRESS}/{name} by hand, and pass the zip or its folder as --data"
    try:
        path = Path(cache.fetch(name, downloader=pooch.HTTPDownloader(timeout=30)))
    except OSError as error:  # The errors of `requests` are among these.
        cause = (
            "GroupLens' certificate is not valid just now" if "CERTIFICATE" in str(error).upper() else error.strerror
        )
        raise ValueError(f"could not download MovieLens ({cause or type(error).__name__}); {by_hand}") from None
    except ValueError:
        cause = "GroupLens replaces this edition from time to time" if "latest" in edition else "it may be damaged"
        raise ValueError(f"the download of {name} does not match its known checksum: {cause}; {by_hand}") from None
    if is_new:
        print(f"Downloaded {path}\n{LICENCE}", file=sys.stderr)
    return path
