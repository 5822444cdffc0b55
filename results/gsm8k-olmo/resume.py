"""Give a project the backbone's plain outputs that are kept here, in place of two stages. Usage: resume.py PROJECT"""

import sys
from pathlib import Path

import study

from ctrlcot.methods.kit.traces import plain
from ctrlcot.store import records
from ctrlcot.store.project import ARTIFACTS

FILES = {
    "test": f"answer/{study.NAME}/original/traces.jsonl",
    "validation": f"own_traces/{study.NAME}/validation.jsonl",
    "train": f"own_traces/{study.NAME}/traces.jsonl",
}


def resume(project: Path) -> None:
    """The traces go in the order of the pipeline's problems, on which training depends."""
    for part, file in FILES.items():
        kept = study.stored("original", part, lambda own: plain(study.model(), "Original", own, study.RUN.cap))
        by_id = {trace.id: trace for trace in kept}
        records.save(project / ARTIFACTS / file, [by_id[p.id] for p in study.problems()[part]], records.Trace)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    resume(Path(sys.argv[1]))
