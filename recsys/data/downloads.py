"""The public MovieLens editions, downloaded once and checked."""

from pathlib import Path

import pooch
import requests

from recsys.data.cells import quote
from recsys.errors import BadData, BadSettings, CannotWrite, Unreachable

BASE_URL = "https://files.grouplens.org/datasets/movielens/"
CHECKSUMS = {
    "ml-100k": "sha256:50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "sha256:a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-10m": "md5:ce571fd55effeba0271552578f2648bd",
    "ml-20m": "sha256:96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
    "ml-25m": "sha256:8b21cfb7eb1706b4ec0aac894368d90acf26ebdfb6aced3ebd4ad5bd1eb9c6aa",
    "ml-32m": "sha256:e4a68655d7386b8f95f2f2424b2ff975dfdd15ffd59e0d864a14dca43e99d6ee",
    "ml-latest-small": "sha256:696d65a3dfceac7c45750ad32df2c259311949efec81f0f144fdfb91ebc9e436",
}


def download(name: str, progress: bool) -> Path:
    """The edition's zip, from the user's cache folder if a good copy is there."""
    if name not in CHECKSUMS:
        raise BadSettings(f"There is no data set {quote(name)}. Choose {', '.join(CHECKSUMS)}.")
    url, cache = f"{BASE_URL}{name}.zip", pooch.os_cache("recsys")
    by_hand = "download it yourself and run: recsys load PATH"
    pooch.get_logger().setLevel("WARNING")  # It announces each download, which cron would mail.
    try:
        return Path(
            pooch.retrieve(url, CHECKSUMS[name], f"{name}.zip", cache, progressbar=progress)
        )
    except requests.RequestException as error:
        why = type(error).__name__ if error.response is None else error.response.status_code
        raise Unreachable(f"Cannot download {url} ({why}). Try later, or {by_hand}") from None
    except OSError as error:
        raise CannotWrite(
            f"Cannot write to {cache}: {error.strerror}. Set XDG_CACHE_HOME to another folder."
        ) from None
    except ValueError:
        raise BadData(f"{url} does not match its checksum. Try again, or {by_hand}") from None
