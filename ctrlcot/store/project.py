"""Where a project keeps its stages' outputs: `artifacts/STAGE/RUN/`, each with a manifest."""

from pathlib import Path

from ctrlcot.console import NoSamples, UserError

ARTIFACTS = Path("artifacts")
LPD = "lpd"  # The name that the pruner's stages have in place of a run's.
MANIFEST = "manifest.json"
MANIFEST_FORMAT = 1
CALIBRATION = "calibration.json"
EXPORT_NOTE = "ctrlcot.json"
EXPORT_FORMAT = 3
STOPPED = "stopped.txt"  # It marks the output of a stage that had no samples. The other files there hold the reason.
# A table depends on these whole, and DVC needs each to be there even if the experiment puts nothing in it.
_GATHERED = ["train", "ablations", "min_ratios", "seeds", "mild", "strong", "transfer", "controls"]


def make_folders(project: Path = Path()) -> None:
    for name in _GATHERED:
        if not (marker := project / ARTIFACTS / name / ".keep").exists():
            marker.parent.mkdir(parents=True, exist_ok=True)
            marker.touch()


def made(path: Path, remedy: str = "run `dvc repro`") -> Path:
    """A file or folder in a stage's output, or the reason why there is none."""
    if not path.exists():
        raise UserError(f"{path} is missing; {remedy} to make it")
    if path.with_name(STOPPED).exists() and path.name != MANIFEST:
        raise NoSamples(path.read_text(encoding="utf-8"))
    return path


def reasoner_folder(run: str, kind: str) -> Path:
    """The output that holds the adapter of a run's `bcr`, `bfr` or `plus` reasoner."""
    return ARTIFACTS / "train" / run / kind if kind == "plus" else ARTIFACTS / f"train_{kind}" / run


def plus_calibration(run: str, project: Path = Path()) -> Path:
    remedy = "list `plus` under methods.trained, and run `make train_plus`"
    return made(project / reasoner_folder(run, "plus") / CALIBRATION, remedy)
