"""Runs in the image, and tells docker-make.sh what the project needs from the host.

Each need is three fields that end in NUL: `read` or `write`, a path, and where the container looks for it; or else
an option of `docker run`, its value, and nothing. The arguments are git's folder and the experiment to select.
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

from dvc.config import Config

from ctrlcot.commands.experiments import select_experiment
from ctrlcot.commands.preflight import model_sources
from ctrlcot.config import Experiment, load_params
from ctrlcot.console import one_line_errors
from ctrlcot.store.cache import cache_root


def _named_by(*variables: str) -> list[str]:
    return [value for name in variables if (value := os.environ.get(name))]


def _inputs(experiment: Experiment) -> Iterator[Path]:
    """What is read, with the links inside it. A model's id on the hub is here too, as a path that does not exist."""
    datasets = [experiment.lpd.dataset, *(run.dataset for run in experiment.runs.values())]
    names = ["methods", *_named_by("CTRLCOT_DATA_DIR", "HF_TOKEN_PATH", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")]
    names += [name for source in model_sources(experiment) for name in (source.model, source.watch)]
    names += [name for each in datasets for name in (each.watch, *(source.file for source in each.sources)) if name]
    for path in map(Path, dict.fromkeys(names)):
        yield path
        yield from sorted(inner for inner in path.rglob("*") if inner.is_symlink())


def _outputs() -> list[Path]:
    """What is written. On a cluster, any of these may be a link to a larger disk."""
    names = ["artifacts", "metrics", "report", ".cache", Config(".dvc")["cache"].get("dir", ".dvc/cache")]
    names += _named_by("HF_HOME", "HF_HUB_CACHE", "HF_DATASETS_CACHE", "HF_XET_CACHE", "VLLM_CACHE_ROOT")
    return [*map(Path, names), cache_root(), *(Path(os.environ["HF_HOME"], part) for part in ("hub", "datasets"))]


def _mounts(inputs: list[Path], outputs: list[Path]) -> Iterator[tuple[str, str, str]]:
    """No mount is needed inside another, unless it is to be written and the other is not."""
    written, read = [Path.cwd()], list[Path]()
    for kind, paths, places in [("write", outputs, written), ("read", inputs, read)]:
        for path in sorted(paths, key=os.path.realpath):
            place = Path(os.path.realpath(path))
            if not any(map(place.is_relative_to, written + read)):
                places.append(place)
                yield kind, str(path), str(place)


def needs(repository: Path, experiment: Experiment) -> Iterator[tuple[str, str, str]]:
    yield from _mounts([repository, *_inputs(experiment)], _outputs())
    teacher = experiment.lpd.teacher
    yield "--env", teacher.key_variable, ""
    decodings = [experiment.lpd.decoding, *(run.decoding for run in experiment.runs.values())]
    hosts = [urlsplit(url).hostname or "" for url in [teacher.base_url, *(each.base_url for each in decodings)] if url]
    if any(re.fullmatch(r"localhost|127[.\d]+|::1|0\.0\.0\.0", host) for host in hosts):
        yield "--network", "host", ""


if __name__ == "__main__":
    with one_line_errors():
        if sys.argv[2]:
            select_experiment(sys.argv[2])
        for need in needs(Path(sys.argv[1]), load_params().experiment):
            sys.stdout.buffer.write(b"".join(os.fsencode(field) + b"\0" for field in need))
