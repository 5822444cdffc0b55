"""Copy the pipeline's finished test rows into outputs/. Usage: collect.py PROJECT"""

import sys
from pathlib import Path

import study

from ctrlcot.report.scores import grouped
from ctrlcot.store import records
from ctrlcot.store.project import ARTIFACTS


def collect(project: Path, into: Path) -> list[str]:
    """A row that is there already stays as it is, since each is tested once."""
    patterns = [f"answer/{study.NAME}/*/traces.jsonl", f"eval_b[cf]r/{study.NAME}/traces.jsonl"]
    files = [file for pattern in patterns for file in sorted((project / ARTIFACTS).glob(pattern))]
    added = []
    for own in grouped([trace for file in files for trace in records.load(file, records.Trace)]).values():
        if not (file := into / f"{study.name_of(own[0].method, study.asked(own[0]))}.jsonl").exists():
            study.save(file, own)
            added.append(file.stem)
    return added


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    print("Added:", ", ".join(collect(Path(sys.argv[1]), study.folder("test"))) or "nothing")
