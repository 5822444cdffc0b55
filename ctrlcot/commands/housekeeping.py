"""`ctrlcot cache`: what the side cache holds, and clearing what is no longer used."""

from collections import Counter, defaultdict

from ctrlcot.report.table import Table
from ctrlcot.store.cache import FORMAT, PUBLISHED, cache_root
from ctrlcot.store.files import read_json, remove
from ctrlcot.store.project import ARTIFACTS, MANIFEST


def cache_table(clear: bool) -> Table:
    root = cache_root()
    used = {entry for manifest in ARTIFACTS.rglob(MANIFEST) for entry in read_json(manifest)["cache"]}
    megabytes: dict[str, Counter[str]] = defaultdict(Counter)
    unused = "Deleted" if clear else "Unused"
    for entry in sorted(root.glob(f"v{FORMAT}/*/*")):
        size = sum(file.stat().st_size for file in entry.rglob("*") if file.is_file())
        if entry.relative_to(root).as_posix() in used or entry.parent.name == "teacher":
            state = "In use"
        elif (marker := entry / PUBLISHED).exists() and marker.read_text(encoding="utf-8") == str(ARTIFACTS.resolve()):
            state = unused
            if clear:
                remove(entry)
        else:
            state = "Spared"
        megabytes[entry.parent.name][state] += size
    rows = [
        {"Kind": kind} | {f"{state}, MB": sizes[state] / 1e6 for state in ("In use", "Spared", unused)}
        for kind, sizes in megabytes.items()
    ]
    notes = [
        "Spared entries hold unfinished work, or another project's. The teacher's replies are never deleted.",
        "DVC keeps its own copy of every output. `dvc gc --workspace` clears the old ones.",
    ]
    return Table(f"The cache in {root}", rows, notes if rows else ["It is empty."])
