"""`ctrlcot export`: a reasoner that plain PEFT, transformers or a server can load."""

import shutil
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

from ctrlcot import task
from ctrlcot.commands.served import adds_bos, modelfile, served_template
from ctrlcot.config import VLLM_RANKS
from ctrlcot.console import UserError, say
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.model.chat import Chat
from ctrlcot.model.pinning import trained
from ctrlcot.report.scores import score
from ctrlcot.report.table import Table
from ctrlcot.report.tables import figures
from ctrlcot.store import records
from ctrlcot.store.digest import digest_files
from ctrlcot.store.files import atomic, read_json, write_json, write_text
from ctrlcot.store.project import (
    ARTIFACTS,
    EXPORT_FORMAT,
    EXPORT_NOTE,
    MANIFEST,
    made,
    plus_calibration,
    reasoner_folder,
)
from ctrlcot.store.records import PLUS, PLUS_UNLIMITED

ROWS = {"bcr": ["CtrlCoT"], "bfr": ["BFR"], "plus": [PLUS_UNLIMITED, PLUS]}
_MODELS = {"Original": "The backbone", PLUS: "This model, under the hard limit"}


def _results(run: str, kind: str, adapter: Path) -> Table:
    """The run's test figures, provided that this very adapter produced them."""
    evaluated = ARTIFACTS / "answer" / run / kind if kind == "plus" else ARTIFACTS / f"eval_{kind}" / run
    files = [folder / "traces.jsonl" for folder in (evaluated, ARTIFACTS / "grade" / run)]
    if all(file.exists() for file in files):
        outputs, main = (records.load(file, records.Trace) for file in files)
        ours = [t for t in main if t.method in ROWS[kind]]
        original, weights = [t for t in main if t.method == "Original"], digest_files(adapter)
        entries = [
            e for e in read_json(evaluated / MANIFEST)["cache"].values() if e["identity"].get("adapter") == weights
        ]
        if entries and [t.output for t in outputs] == [t.output for t in ours]:
            rows = [
                {"Model": _MODELS.get(method, "This model"), "Problems": cell["problems"]} | figures(cell)
                for method, cells in score(original + ours, "").items()
                for cell in cells.values()
            ]
            dataset = read_json(ARTIFACTS / "data" / run / MANIFEST)["params"][f"experiment.runs.{run}.dataset"]
            notes = [
                f"On the test split of {dataset['name']}, in {entries[0]['identity']['dtype']}.",
                f"Hardware: {entries[0]['hardware']}.",
                "Acc. is in percent, and From and To bound its 95% interval. Tokens are those of the reasoning.",
            ]
            return Table("Measured results", rows, notes)
    say("This adapter has no test results, so its card gives none. `make table1` measures it.")
    return Table("Measured results", [], ["This adapter has not been tested."])


def _merged(chat: Chat, adapter: Path, dtype: str, folder: Path) -> None:
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    from ctrlcot.model import stack

    stack.hide_short_bars()
    backbone = AutoModelForCausalLM.from_pretrained(
        chat.model.weights, dtype=getattr(torch, dtype), use_safetensors=True
    )
    PeftModel.from_pretrained(backbone, adapter).merge_and_unload().save_pretrained(folder)
    write_json(
        folder / "generation_config.json", {"eos_token_id": sorted(chat.stop_ids), "pad_token_id": chat.end_of_turn}
    )


def _save_tokenizer(chat: Chat, template: str, folder: Path) -> None:
    tokenizer = deepcopy(chat.tokenizer)
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    # transformers 5 does not save this key. Without it, Ollama puts a BOS token before Qwen's prompts.
    settings = folder / "tokenizer_config.json"
    write_json(settings, read_json(settings) | {"add_bos_token": adds_bos(chat)})


def _card(**facts: Any) -> str:
    template = files("ctrlcot.commands").joinpath("card.md.jinja").read_text(encoding="utf-8")
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True)
    environment.filters["literal"] = repr
    return environment.from_string(template).render(facts)


@dataclass(frozen=True)
class Export:
    """A trained reasoner, and what it was measured with."""

    chat: Chat
    adapter: Path
    dtype: str
    results: Table
    budgeted: bool = False
    calibration: Calibration | None = None  # Only ctrlcot-plus has one.
    sampling: Mapping[str, Any] = field(default_factory=dict)
    cap: int = 0

    def write(self, folder: Path, merge: bool, budget: int | None = None, with_tokenizer: bool = True) -> None:
        chat, model, calibration = self.chat, self.chat.model, self.calibration or Calibration()
        budgets, cap = calibration if self.budgeted else None, max(1024, self.cap)
        # The export is used from elsewhere, where a relative path would lead nowhere.
        name, revision = (str(Path(model.name).resolve()), "main") if model.on_disk else (model.name, model.revision)
        adapted = read_json(self.adapter / "adapter_config.json")
        if merge:
            _merged(chat, self.adapter, self.dtype, folder)
        else:
            shutil.copytree(self.adapter, folder, copy_function=shutil.copyfile)
            write_json(
                folder / "adapter_config.json", adapted | {"base_model_name_or_path": name, "revision": revision}
            )
        template = served_template(chat, budgets, budget)
        if with_tokenizer:
            _save_tokenizer(chat, template, folder)
        else:
            write_text(folder / "chat_template.jinja", template)
        if for_ollama := merge and bool(budget or not (budgets and budgets.needs_budget)):
            write_text(folder / "Modelfile", modelfile(chat, budgets, budget, self.sampling.get("temperature", 0), cap))
        note = {
            "format": EXPORT_FORMAT, "reasoner": "bcr" if budgets else "bfr", "model": name, "revision": revision,
            "dtype": self.dtype, "task": chat.task.model_dump(), "sampling": self.sampling, "budget": budget,
            "cap": self.cap, "calibration": self.calibration and asdict(self.calibration),
        }  # fmt: skip
        write_json(folder / EXPORT_NOTE, note)
        tag = calibration.tag_for(100)
        prompt = calibration.tagged("QUESTION", tag) if budgets and budgets.needs_budget else task.plain("QUESTION")
        card = _card(
            backbone=name, revision=revision, merged=merge, budgeted=self.budgeted, system=chat.template().system,
            user=chat.user_text(prompt) + prompt.tag, stop_ids=sorted(chat.stop_ids), results=self.results.markdown(),
            dtype=self.dtype, tag=tag, answer=chat.task.answer_line.target("", "…").strip(), thinks=chat.thinks,
            sampling=self.sampling, cap=cap, default=budget, for_ollama=for_ollama, **asdict(calibration),
            working_tag=task.only_equations("").tag.strip(), with_tokenizer=with_tokenizer,
            rank=next((rank for rank in VLLM_RANKS if rank >= adapted["r"]), adapted["r"]),
        )  # fmt: skip
        write_text(folder / "README.md", card)


def export_run(
    run: str, folder: Path, kind: str, merge: bool, as_trained: bool = False, budget: int | None = None
) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; give a new folder")
    chat, params = trained(run, [kind], current=not as_trained)
    calibration = Calibration.read(read_json(plus_calibration(run))) if kind == "plus" else None
    stage = reasoner_folder(run, kind)
    adapter = made(stage / "adapter", "run `make train`")
    dtype = next(
        e["identity"]["dtype"] for e in read_json(stage / MANIFEST)["cache"].values() if "recipe" in e["identity"]
    )
    decoding = params.get("decoding", {})
    export = Export(
        chat, adapter, dtype, _results(run, kind, adapter), budgeted=kind != "bfr", calibration=calibration,
        sampling={} if decoding.get("seed") is None else {key: decoding[key] for key in ("temperature", "seed")},
        cap=params.get("cap", 0),
    )  # fmt: skip
    with atomic(folder.resolve()) as draft:
        export.write(draft, merge, budget)
    say(f"Wrote {folder}. Its README.md gives the prompt format, and how to load and serve it.")
