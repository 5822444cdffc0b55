"""The Python API. The commands are thin layers over it."""

from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar

from ctrlcot import task
from ctrlcot.config import PARAMS, Decoding, Resources, Task, chosen_decoding, load_params, validated
from ctrlcot.console import UserError
from ctrlcot.engines.generator import Generator
from ctrlcot.grading import grader
from ctrlcot.methods.kit.calibration import Calibration
from ctrlcot.methods.kit.limits import write_within
from ctrlcot.methods.kit.traces import Job, write
from ctrlcot.methods.paper.recovery import recover
from ctrlcot.model.chat import Chat, Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.model.pinning import trained
from ctrlcot.pruning import pruner
from ctrlcot.store.cache import Cache
from ctrlcot.store.files import read_json
from ctrlcot.store.project import ARTIFACTS, EXPORT_FORMAT, EXPORT_NOTE, LPD, made, plus_calibration, reasoner_folder
from ctrlcot.store.records import NO_STRENGTH
from ctrlcot.task import Problem

__all__ = ["Pruner", "Reasoner", "Solution", "UserError", "grade"]

# The least that an output is allowed by default. A run or an export whose own cap is higher has that.
_CAP, _THINKING_CAP = 1024, 8192
T = TypeVar("T")


@dataclass(frozen=True)
class Solution:
    output: str  # all of it, with any thinking inside <think> tags, however the model marks it
    tokens: int  # of the reasoning: the thinking, or else all before the answer line
    total_tokens: int
    stop: str  # "end"; "limit" if the budget closed its reasoning; "cap" if `max_new_tokens` cut it off
    thinking: str | None = None
    reply: str = ""  # the output without the thinking


def _many(name: str, texts: Sequence[T]) -> Sequence[T]:
    if isinstance(texts, str):
        raise UserError(f"`{name}` must be a list of strings; put a single one in brackets")
    return texts


def _cache(folder: str | PathLike[str] | None) -> Cache | None:
    return Cache(Path(folder)) if folder else None


class Reasoner:
    """A backbone with the adapters of a run or an export, or any chat model as it is."""

    def __init__(
        self, chat: Chat, adapters: dict[str, Path | None], decoding: Decoding, resources: Resources,
        calibration: Calibration | None = None, cache: Cache | None = None, cap: int = 0,
    ) -> None:  # fmt: skip
        """`adapters` holds the kinds, "bcr" and "bfr", that can be asked for. None means the model itself."""
        self._chat, self._adapters, self._decoding, self._resources = chat, adapters, decoding, resources
        self._calibration, self._cache, self._cap = calibration, cache, cap
        self._open: tuple[Path | None, Generator] | None = None
        self.budget: int | None = None  # An export's own, for when none is given.

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        *,
        run: str | None = None,
        plus: bool = False,
        project: str | PathLike[str] = ".",
        engine: str | None = None,
        base_url: str | None = None,
        served_model: str | None = None,
        cache: str | PathLike[str] | None = None,
        thinking: bool | None = None,
        dtype: str | None = None,
        temperature: float | None = None,
        seed: int | None = None,
    ) -> "Reasoner":
        """Give `model`, which is a hub id, a model's folder or an export, or `run`, a trained run of `project`.

        `cache` is a folder that keeps each output as it is finished. The other options replace what a run or an
        export was made with. A `temperature` above 0 or a `seed` makes the outputs sampled.
        """
        if (model is None) == (run is None):
            raise UserError("give either a run (--run) or a model (--model)")
        root, adapters = Path(project), dict[str, Path | None](bfr=None)
        if plus and not run:
            raise UserError("--plus chooses among a run's reasoners; give --run")
        settings, resources, stored, cap, budget = {}, Resources(), None, 0, None
        if run:
            kinds = {"bcr": "plus"} if plus else {"bcr": "bcr", "bfr": "bfr"}
            chat, params = trained(run, list(kinds.values()), root)
            adapters = {kind: root / reasoner_folder(run, own) / "adapter" for kind, own in kinds.items()}
            stored = read_json(plus_calibration(run, root)) if plus else None
            settings, cap = params.get("decoding", {}), params.get("cap", 0)
            resources = load_params(root / PARAMS).resources
        elif (note := Path(str(model), EXPORT_NOTE)).exists():
            if (exported := read_json(note))["format"] > EXPORT_FORMAT:
                raise UserError(f"{model} was exported by a later release of ctrlcot; upgrade this one")
            merged = not note.with_name("adapter_config.json").exists()
            backbone = Model(str(model)) if merged else Model(exported["model"], exported["revision"])
            chat = Chat(backbone, validated(Task, exported.get("task", {}), note))
            adapters = {exported["reasoner"]: None if merged else note.parent}
            stored, cap, budget = exported["calibration"], exported.get("cap", 0), exported.get("budget")
            # What was measured in float32 stays in it: merged weights would lose their update in bfloat16.
            settings = exported.get("sampling", {}) | (
                {"dtype": "float32"} if exported.get("dtype") == "float32" else {}
            )
        else:
            chat = Chat(Model(str(model)))
        if thinking is not None:
            chat = Chat(chat.model, chat.task.model_copy(update={"thinking": thinking}))
        given = {
            "engine": engine or ("openai" if base_url else None),
            "base_url": base_url,
            "served_model": served_model,
        }
        settings |= {key: value for key, value in given.items() if value} | chosen_decoding(dtype, temperature, seed)
        decoding, calibration = validated(Decoding, settings, "the options"), stored and Calibration.read(stored)
        if calibration and not calibration.needs_budget:
            adapters["bfr"] = adapters["bcr"]
        reasoner = cls(chat, adapters, decoding, resources, calibration or None, _cache(cache), cap)
        reasoner.budget = budget
        return reasoner

    def solve(
        self, questions: Sequence[str], budget: int | None = None, max_new_tokens: int | None = None, limit: bool = True
    ) -> list[Solution]:
        """With a budget, the Budget-Controlled Reasoner answers. Without one, the Budget-Free Reasoner does.

        No solution reasons past the budget, unless `limit` is False. A model that was not trained to
        follow a budget is not told of it, and only meets the limit.
        """
        if (budget := self.budget if budget is None else budget) is not None and budget < 1:
            raise UserError(f"a budget must be at least 1, not {budget}")
        kind = "bcr" if budget and "bcr" in self._adapters else "bfr"
        if kind not in self._adapters:
            raise UserError("this is a Budget-Controlled Reasoner; give a budget")
        if budget and kind == "bfr" and not limit:
            raise UserError("this model was not trained to follow a budget, so only the limit can hold it to one")
        budgeted = self._calibration.prompt if self._calibration else task.with_budget
        asked = [
            budgeted(text, budget) if budget and kind == "bcr" else task.plain(text)
            for text in _many("questions", questions)
        ]
        cap = self._capped(max_new_tokens, budget or 0)
        jobs = [Job(Problem("", "", ""), NO_STRENGTH, prompt, cap) for prompt in asked]
        generator = self._generator(self._adapters[kind], cap)
        if budget and limit:
            traces = write_within(generator, "Solving", jobs, [budget] * len(jobs))
        else:
            traces = write(generator, "Solving", jobs)
        return [Solution(t.text, t.tokens, t.total_tokens, t.stop, t.thinking, t.output) for t in traces]

    def recover(
        self, questions: Sequence[str], compressed: Sequence[str], max_new_tokens: int | None = None
    ) -> list[tuple[str, bool]]:
        """The backbone's full form of each compressed trace, and whether it ends on the same answer."""
        backbone = self._generator(None, cap := self._capped(max_new_tokens))
        traces = recover(backbone, _many("questions", questions), _many("compressed", compressed), cap)
        return [(trace.output, bool(trace.correct)) for trace in traces]

    def _capped(self, given: int | None, budget: int = 0) -> int:
        if given is not None and given < 1:
            raise UserError(f"max_new_tokens must be at least 1, not {given}")
        return given or max(self._cap, _THINKING_CAP if self._chat.thinks else _CAP, 2 * budget)

    def _generator(self, adapter: Path | None, cap: int) -> Generator:
        if adapter:
            made(adapter, "run `make train`")
        if not self._open or self._open[0] != adapter:
            generator = Generator.open(self._chat, adapter, self._decoding, self._resources, cap, self._cache)
            self._open = adapter, generator
        return self._open[1]


class Pruner:
    """Shortens traces by deleting words."""

    def __init__(self, model: Model, vocabulary: Model, formula_safe: bool = True, cache: Cache | None = None) -> None:
        self.model, self.vocabulary = model, vocabulary
        self._pruner, self._counter = pruner.Pruner(model, cache, formula_safe), Vocabulary(vocabulary)

    @classmethod
    def load(
        cls,
        model: str | PathLike[str] | None = None,
        *,
        tokenizer: str | PathLike[str] | None = None,
        formula_safe: bool = True,
        project: str | PathLike[str] = ".",
        cache: str | PathLike[str] | None = None,
    ) -> "Pruner":
        """By default, the project's trained pruner or else the stock one, counting in its first backbone's tokens.

        Outside a project, it counts in the pruner's own tokens. Without `formula_safe`, it drops single
        words and symbols, as the paper does. `cache` is a folder that keeps each trace's scores.
        """
        root, chosen, backbone = Path(project), Model(pruner.STOCK), None
        if (root / PARAMS).exists() and (root / "stages/harness").exists():
            experiment = load_params(root / PARAMS).experiment
            stock, first = experiment.lpd.pruner, next(iter(experiment.runs.values())).backbone
            distilled = root / ARTIFACTS / "train_pruner" / LPD / "model"
            chosen = Model(str(distilled)) if distilled.is_dir() else Model.named(stock.model, stock.revision, root)
            backbone = Model.named(first.model, first.revision, root)
        chosen = Model(str(model)) if model else chosen
        return cls(chosen, Model(str(tokenizer)) if tokenizer else backbone or chosen, formula_safe, _cache(cache))

    def prune(self, traces: Sequence[str], ratios: Sequence[float]) -> list[list[str]]:
        """For each trace, its text at each ratio. A closing "The final answer is:" line is kept whole."""
        if wrong := [ratio for ratio in ratios if not 0 < ratio <= 1]:
            raise UserError(f"a ratio is the share kept, above 0 and at most 1, not {wrong[0]}")
        reasonings = [task.reasoning(trace) for trace in _many("traces", traces)]
        pruned = self._pruner.prune(reasonings, ratios, self._counter)
        return [
            [text + trace[len(reasoning) :] for text in texts]
            for trace, reasoning, texts in zip(traces, reasonings, pruned, strict=True)
        ]


def grade(golds: Sequence[str | Sequence[str]], outputs: Sequence[str]) -> list[bool]:
    """Whether each output ends on its gold answer, or on any of a list. One too slow to compare counts as wrong."""
    if len(_many("golds", golds)) != len(_many("outputs", outputs)):
        raise UserError(f"there are {len(golds)} golds and {len(outputs)} outputs; give one gold for each output")
    return [verdict.correct for verdict in grader.grade(golds, outputs)]
