"""The report: one HTML file that needs nothing else."""

import base64
import gzip
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from ctrlcot.pruning.labels import align
from ctrlcot.pruning.words import spans
from ctrlcot.report.table import Table, shown
from ctrlcot.store.records import NO_STRENGTH, Trace


def _entry(trace: Trace, label: str, parts: list[str]) -> dict[str, Any]:
    """`parts` alternate between text that was kept and text that was pruned."""
    return {"label": label, "correct": trace.correct, "tokens": trace.tokens, "stop": trace.stop, "parts": parts}


def _marked(seed: str, pruned: str) -> list[str]:
    parts, at = [], 0
    for (start, end), kept in zip(spans(seed), align(seed, pruned).keep, strict=True):
        if not kept:
            parts += [seed[at:start], seed[start:end]]
            at = end
    return [*parts, seed[at:]]


def _problems(traces: Sequence[Trace], entries: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    problems: dict[str, dict[str, Any]] = {}
    for trace, entry in zip(traces, entries, strict=True):
        about = {"id": trace.id, "question": trace.question, "gold": trace.gold, "outputs": []}
        problems.setdefault(trace.id, about)["outputs"].append(entry)
    return list(problems.values())


def outputs_to_browse(traces: Sequence[Trace]) -> list[dict[str, Any]]:
    labels = [trace.method if trace.variant == NO_STRENGTH else f"{trace.method}, {trace.variant}" for trace in traces]
    return _problems(traces, [_entry(t, label, [t.text]) for t, label in zip(traces, labels, strict=True)])


def prunings_to_browse(pruned: Sequence[Trace], seeds: Mapping[str, str]) -> list[dict[str, Any]]:
    return _problems(pruned, [_entry(t, f"Ratio {t.variant}", _marked(seeds[t.id], t.output)) for t in pruned])


def provenance(manifests: Sequence[dict[str, Any]]) -> Table:
    rows = []
    for manifest in manifests:
        identities = [entry["identity"] for entry in manifest["cache"].values()]
        made_on = {entry["hardware"] for entry in manifest["cache"].values()} or {manifest["hardware"]}
        rows.append(
            {"Stage": manifest["stage"], "Run": manifest["run"], "Seconds": manifest["seconds"]}
            | {"Models": ", ".join(f"{name} at {at[:8]}" for name, at in manifest.get("models", {}).items())}
            | {"Engine": ", ".join(f"{it['engine']}, {it['dtype']}" for it in identities if "engine" in it)}
            | {"Hardware": "; ".join(sorted(made_on))}
        )
    packages = sorted({f"{name} {version}" for manifest in manifests for name, version in manifest["packages"].items()})
    return Table(
        "Provenance", rows, [f"Packages: {', '.join(packages)}.", "Seconds leave out work found in the cache."]
    )


def render(
    title: str, notes: Sequence[str], sections: Mapping[str, Sequence[Table]],
    figures: Sequence[Path], browsers: Mapping[str, list[dict[str, Any]]],
) -> str:  # fmt: skip
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    template = environment.from_string(files("ctrlcot.report").joinpath("page.html").read_text(encoding="utf-8"))
    images = {figure.stem: base64.b64encode(figure.read_bytes()).decode() for figure in figures}
    # Compressed, since a run of the paper's size has about 20 MB of outputs. The page unpacks one set at a time.
    packed = {
        name: base64.b64encode(gzip.compress(json.dumps(problems).encode(), mtime=0)).decode()
        for name, problems in browsers.items()
    }
    return template.render(title=title, notes=notes, sections=sections, images=images, packed=packed, shown=shown)
