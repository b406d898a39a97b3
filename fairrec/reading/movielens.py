"""The MovieLens sets: the layouts of their files that have no header, and their download."""

import re

import numpy as np
import pyarrow as pa

from fairrec.base import InputError
from fairrec.data import limits
from fairrec.data.notes import Note
from fairrec.reading.archives import ZIP_SIGNATURE
from fairrec.reading.parsed import Parsed

GROUPLENS = "https://files.grouplens.org/datasets/movielens"
TIMEOUT_SECONDS = 20.0

EDITIONS = {
    "ml-100k": "MovieLens 100K: 100,000 ratings, with each user's age, gender and occupation",
    "ml-1m": "MovieLens 1M: a million ratings, with each user's age, gender and occupation",
    "ml-latest-small": "MovieLens latest, small: about 100,000 ratings, no user attributes",
}

TERMS = (
    "MovieLens belongs to GroupLens Research at the University of Minnesota, which offers it for "
    "research, with no guarantee. Credit it in what you publish, and do not suggest that they "
    "endorse your work. Commercial use needs their permission, and so does passing on the 100K "
    "and 1M editions. The README in each download has the binding terms: "
    "https://grouplens.org/datasets/movielens/"
)

_CUT_SHORT = "The download was cut short."
_RATINGS = "user item rating timestamp"
_GENRES = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy "
    "Film-Noir Horror Musical Mystery Romance Sci-Fi Thriller War Western"
)
_LAYOUTS = {  # The file's name and its first row -> its columns.
    r".*\n\d+::\d+::[\d.]+::(0|\d{9,10})": _RATINGS,
    r"(.*/)?u\w?\.(data|base|test)\n\d+\t\d+\t\d\t\d+": _RATINGS,
    r".*\n\d+::[FM]::\d+::\d+::[^:]*": "user gender age occupation zip",
    r".*\n\d+::((?!::).)+\(\d{4}\)::[^:]*": "item title genres",
    r".*\n\d+\|\d+\|[FM]\|[a-z]+\|[^|]*": "user age gender occupation zip",
    r".*\n\d+(\|[^|]*){4}(\|[01]){19}": f"item title release_date video_date url {_GENRES}",
}
_AGES = {
    "1": "under 18",
    "18": "18-24",
    "25": "25-34",
    "35": "35-44",
    "45": "45-49",
    "50": "50-55",
    "56": "56+",
}
_OCCUPATIONS = (
    "other, academic/educator, artist, clerical/admin, college/grad student, customer service, "
    "doctor/health care, executive/managerial, farmer, homemaker, K-12 student, lawyer, "
    "programmer, retired, sales/marketing, scientist, self-employed, technician/engineer, "
    "tradesman/craftsman, unemployed, writer"
)


def name_columns(name: str, parsed: Parsed) -> None:
    """Name the columns and spell out the codes of a table that has a MovieLens layout."""
    separator = parsed.found.get("separator", "")
    sample = name + "\n" + separator.join(column[0].as_py() for column in parsed.cells.columns)
    layouts = (names.split() for form, names in _LAYOUTS.items() if re.fullmatch(form, sample))
    names = next(layouts, [])
    if len(names) != parsed.cells.num_columns:
        return
    columns = dict(zip(names, parsed.cells.columns, strict=True))
    if "Western" in columns:
        genres = np.array(_GENRES.split())
        flags = np.column_stack([columns.pop(genre).to_numpy() == "1" for genre in genres.tolist()])
        columns["genres"] = pa.array(["|".join(genres[1:][row[1:]]) for row in flags])
    if "age" in columns and separator == "::" and set(columns["age"].to_pylist()) <= set(_AGES):
        jobs = {str(code): job for code, job in enumerate(_OCCUPATIONS.split(", "))}
        columns["occupation"] = [jobs.get(code, code) for code in columns["occupation"].to_pylist()]
        columns["age_range"] = [_AGES[code] for code in columns["age"].to_pylist()]
    parsed.cells = pa.table(columns)
    parsed.notes.append(Note("named the columns as in MovieLens"))


def fetch(edition: str, base_url: str = GROUPLENS) -> bytes:
    """Download an edition's zip. Show `TERMS` first."""
    from http.client import HTTPException
    from urllib.request import urlopen

    if edition not in EDITIONS:
        raise InputError(f"There is no edition {edition!r}. Choose from: {', '.join(EDITIONS)}.")
    url = f"{base_url.rstrip('/')}/{edition}.zip"
    advice = f"Download {url} in a browser, and upload the zip."
    content = bytearray()
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            while block := response.read(1 << 20):
                content += block
                limits.check_size(f"{edition}.zip", len(content))
            complete = not response.length
    except (OSError, HTTPException) as error:
        raise InputError(f"{_failure(error)} {advice}") from error
    if not complete:
        raise InputError(f"{_CUT_SHORT} {advice}")
    if not content.startswith(ZIP_SIGNATURE):
        raise InputError(f"The answer is not a zip: a network may want you to sign in. {advice}")
    return bytes(content)


def _failure(error: BaseException) -> str:
    from http.client import HTTPException
    from ssl import SSLCertVerificationError
    from urllib.error import HTTPError, URLError

    if isinstance(error, HTTPError):
        return f"The server answered with error {error.code}."
    cause = error.reason if isinstance(error, URLError) else error
    if isinstance(cause, SSLCertVerificationError):
        return "The server's certificate cannot be trusted, so nothing was downloaded."
    if isinstance(cause, TimeoutError):
        return f"The server did not answer for {TIMEOUT_SECONDS:g} seconds."
    if isinstance(cause, HTTPException | ConnectionResetError):
        return _CUT_SHORT
    return "GroupLens cannot be reached: this machine may be offline."
