"""`ctrlcot export`: a reasoner that plain PEFT, transformers or vLLM can load."""

import shutil
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from ctrlcot.core import prompts, records
from ctrlcot.core.chat import Chat
from ctrlcot.core.console import say
from ctrlcot.core.digest import digest_files
from ctrlcot.core.errors import UserError
from ctrlcot.core.files import atomic, read_json, write_json, write_text
from ctrlcot.core.project import ARTIFACTS, CALIBRATION, EXPORT_FORMAT, EXPORT_NOTE, MANIFEST, folder_of, trained
from ctrlcot.core.records import PLUS_UNLIMITED
from ctrlcot.method.calibration import Calibration
from ctrlcot.report.scores import grouped, score
from ctrlcot.report.table import Table
from ctrlcot.report.tables import figures

METHODS = {"bcr": "CtrlCoT", "bfr": "BFR"}


def _results(run: str, kind: str, adapter: Path, plus: bool) -> Table:
    """The run's test figures, provided that this very adapter produced them."""
    evaluated, graded, main = (
        folder_of(f"eval_{kind}", run, plus),
        folder_of("grade", run, plus),
        folder_of("grade", run),
    )
    ours = PLUS_UNLIMITED if plus else METHODS[kind]
    if evaluated.exists() and graded.exists() and main.exists():
        (entry,) = read_json(evaluated / MANIFEST)["cache"].values()
        outputs, traces, others = (records.load(at / "traces.jsonl", records.Trace) for at in (evaluated, graded, main))
        traces = [t for t in others if t.method == "Original"] + [t for t in traces if t.method == ours]
        same = [t.output for t in outputs if t.method == ours] == [t.output for t in traces if t.method == ours]
        if same and entry["identity"]["adapter"] == digest_files(adapter):
            scores = score(traces, "")
            rows = [
                {"Model": "The backbone" if method == "Original" else "This model", "Problems": cell["problems"]}
                | figures(cell)
                for method, strength in grouped(traces)
                for cell in [scores[method][strength]]
            ]
            dataset = read_json(ARTIFACTS / "data" / run / MANIFEST)["params"][f"experiment.runs.{run}.dataset"]
            notes = [
                f"On the test split of {dataset['name']}, with greedy decoding in {entry['identity']['dtype']}.",
                f"Hardware: {entry['hardware']}.",
                "Acc. is in percent, and From and To bound its 95% interval. Tokens are those before the answer line.",
            ]
            return Table("Measured results", rows, notes)
    target = "plus_table" if plus else "table1"
    raise UserError(f"the run `{run}` has no results for its current adapter; run `make {target}` first")


def _merged(chat: Chat, adapter: Path, dtype: str, folder: Path) -> None:
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    from ctrlcot.core import stack

    stack.hide_short_bars()
    backbone = AutoModelForCausalLM.from_pretrained(
        chat.model.weights, dtype=getattr(torch, dtype), use_safetensors=True
    )
    PeftModel.from_pretrained(backbone, adapter).merge_and_unload().save_pretrained(folder)
    write_json(
        folder / "generation_config.json", {"eos_token_id": sorted(chat.stop_ids), "pad_token_id": chat.end_of_turn}
    )


def _card(**facts: Any) -> str:
    template = files("ctrlcot.tools").joinpath("card.md.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["literal"] = repr
    return environment.from_string(template).render(facts)


def export_run(run: str, folder: Path, kind: str, merge: bool, plus: bool = False) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; give a new folder")
    model, _ = trained(run)
    chat, stage = Chat(model), folder_of(f"train_{kind}", run, plus)
    results = _results(run, kind, stage / "adapter", plus)
    calibration = Calibration.read(read_json(folder_of("eval_bcr", run, plus) / CALIBRATION) if plus else {})
    (entry,) = read_json(stage / MANIFEST)["cache"].values()
    dtype = entry["identity"]["dtype"]
    with atomic(folder.resolve()) as draft:
        if merge:
            _merged(chat, stage / "adapter", dtype, draft)
        else:
            shutil.copytree(stage / "adapter", draft, copy_function=shutil.copyfile)
        # The export is used from elsewhere, where a relative path would lead nowhere.
        name, revision = (str(Path(model.name).resolve()), "main") if model.on_disk else (model.name, model.revision)
        if not merge:
            config = draft / "adapter_config.json"
            write_json(config, read_json(config) | {"base_model_name_or_path": name, "revision": revision})
        chat.tokenizer.save_pretrained(draft)
        note = {"format": EXPORT_FORMAT, "reasoner": kind, "model": name, "revision": revision, "dtype": dtype}
        write_json(draft / EXPORT_NOTE, note | {"calibration": asdict(calibration) if plus else None})
        tag = 4 if calibration.unit == "lines" else 100
        prompt = calibration.tagged("QUESTION", tag) if kind == "bcr" else prompts.plain("QUESTION")
        card = _card(
            backbone=name, revision=revision, merged=merge, budgeted=kind == "bcr", system=chat.system,
            user=prompt.text + prompt.tag, stop_ids=sorted(chat.stop_ids), results=results.markdown(), dtype=dtype,
            tag=tag, **asdict(calibration),
        )  # fmt: skip
        write_text(draft / "README.md", card)
    say(f"Wrote {folder}. Its README.md gives the prompt format and how to load it.")
