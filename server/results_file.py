"""results.json as a file. Reading it needs none of the libraries that made it."""

import json
from pathlib import Path
from typing import Any

from wardround.common.errors import InputError

FORMAT = 1

Json = dict[str, Any]


def read_results(source: Path) -> Json:
    cure = "Give the folder of a finished run."
    try:
        results = json.loads(source.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror}. {cure}") from None
    except ValueError:
        raise InputError(f"{source} is not valid JSON. {cure}") from None
    if not isinstance(results, dict) or not {"format", "rounds"} <= results.keys():
        raise InputError(f"{source} does not hold a study's results. {cure}")
    if results["format"] != FORMAT:
        raise InputError(
            f"{source} has format {results['format']!r}, and this version reads {FORMAT}. Upgrade wardround."
        )
    return results
