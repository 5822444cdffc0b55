"""The schema of `params.yaml`. docs/params.md describes each key."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from ruamel.yaml import YAML, YAMLError

from ctrlcot.console import UserError
from ctrlcot.task import ANSWER, ANSWER_FORMAT, INSTRUCTION, SYSTEM, AnswerLine

PARAMS = Path("params.yaml")
GRADERS = Path("graders")
TEMPERATURE = 0.7
VLLM_RANKS = (8, 16, 32, 64, 128, 256)  # of the adapters that both stacks' vLLM can serve
T = TypeVar("T")
S = TypeVar("S", bound="Section")

Strength = Literal["High+++", "High++", "High+", "High", "Mid", "Low", "Low-", "Low--"]
# Table 9: 0.2 for High+++, up to 0.9 for Low--.
STRENGTHS: dict[str, float] = {name: (2 + rank) / 10 for rank, name in enumerate(get_args(Strength))}


def _distinct(values: list[Any]) -> list[Any]:
    if len(set(values)) < len(values):
        raise ValueError("a value is listed twice; list each one once")
    return values


def _budget(value: Any) -> Any:
    if value != "auto" and not (type(value) is int and value > 0):
        raise ValueError(f"a budget is a positive whole number or `auto`, not {value!r}")
    return value


Distinct = AfterValidator(_distinct)
Ratios = Annotated[list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=1), Distinct]
Strengths = Annotated[list[Strength], Distinct]
Budget = Annotated[int | Literal["auto"], BeforeValidator(_budget)]
# `budgets: auto` is the empty mapping: a strength without a budget is calibrated.
Budgets = Annotated[dict[Strength, Budget], BeforeValidator(lambda value: {} if value == "auto" else value)]
Slug = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]*$")]
Dtype = Literal["auto", "bfloat16", "float16", "float32"]
EngineName = Literal["auto", "transformers", "vllm", "openai"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key), cls.model_fields, n=1)
                hint = f"did you mean `{close[0]}`?" if close else f"use {', '.join(cls.model_fields)}"
                raise ValueError(f"unknown key `{key}`; {hint}")
        return given


def _require_watched(path: str, watch: str) -> None:
    """DVC can only notice a change in a path that the stage lists as a dependency."""
    if not Path(path).resolve().is_relative_to(Path(watch).resolve()):
        raise ValueError(f"`{path}` is on disk, so DVC must watch it for changes; add `watch: {path}`")


class ModelSource(Section):
    model: str
    revision: str = "main"
    watch: str

    @model_validator(mode="after")
    def _watched(self) -> Self:
        if Path(self.model).is_dir():
            _require_watched(self.model, self.watch)
        return self


class DataSource(Section):
    hub: str | None = None
    configs: list[str] = []
    split: str = "train"
    revision: str = "main"
    mirror: str | None = None
    file: str | None = None
    synthetic: PositiveInt | None = None
    rows: Annotated[list[NonNegativeInt], Field(min_length=2, max_length=2)] | None = None  # the first and the last
    columns: dict[
        Literal[
            "question", "context", "system", "choices", "solution", "output", "thinking", "level", "tokens",
            "answer", "exact", "index0", "index1", "decimal_comma",
        ],
        list[str],
    ] = {}  # fmt: skip

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if [self.hub, self.file, self.synthetic].count(None) != 2:
            raise ValueError("give exactly one of `hub`, `file` and `synthetic`")
        if self.rows and (self.synthetic or self.rows[0] > self.rows[1]):
            raise ValueError("`rows` is the first and the last row to take from a `file` or `hub`, as in [500, 599]")
        return self


class Dataset(Section):
    name: str
    train: DataSource
    test: DataSource | None = None
    validation: DataSource | None = None
    other_tests: dict[Slug, DataSource] = {}
    watch: str
    seed: int = 42
    train_size: Annotated[int, Field(ge=2)] | None = None
    shortest_first: bool = False
    validation_size: PositiveInt
    test_size: PositiveInt | None = None

    @property
    def sources(self) -> list[DataSource]:
        return [source for source in (self.train, self.test, self.validation, *self.other_tests.values()) if source]

    @model_validator(mode="after")
    def _watched(self) -> Self:
        for source in self.sources:
            if source.file:
                _require_watched(source.file, self.watch)
        return self


class Schedule(Section):
    learning_rate: PositiveFloat
    scheduler: Literal["cosine", "linear", "constant"]
    warmup_ratio: Annotated[float, Field(ge=0, lt=1)]
    epochs: PositiveInt
    samples_per_step: PositiveInt


class Recipe(Schedule):
    rank: PositiveInt
    alpha: PositiveInt
    max_length: PositiveInt
    group_by_problem: bool


class Decoding(Section):
    engine: EngineName = "auto"
    dtype: Dtype = "auto"
    temperature: Annotated[float, Field(ge=0.01, le=2)] = TEMPERATURE
    seed: NonNegativeInt | None = None  # With one, outputs that would be greedy are sampled.
    base_url: str | None = None
    served_model: str | None = None

    @model_validator(mode="after")
    def _has_server(self) -> Self:
        if self.engine == "openai" and not self.base_url:
            raise ValueError("the `openai` engine needs a server; set `base_url`")
        return self


def chosen_decoding(dtype: str | None, temperature: float | None, seed: int | None) -> dict[str, Any]:
    """The keys that a command's options set. A temperature of 0 is greedy, and any other one samples."""
    keys: dict[str, Any] = {"dtype": dtype} if dtype else {}
    if temperature == 0:
        return keys | {"seed": None}
    return (
        keys
        | ({"temperature": temperature, "seed": 0} if temperature else {})
        | ({} if seed is None else {"seed": seed})
    )


OWN_FORMAT = "_answer_format"


def _has_answer(form: Any) -> Any:
    if not isinstance(form, str) or form.count(ANSWER) != 1 or "\n" in form or not AnswerLine(form).label:
        raise ValueError(f"an answer format is one line, with a label and then {ANSWER}, as in `Answer: {ANSWER}`")
    return form


class Task(Section):
    """What is particular to the problems. The defaults are the paper's."""

    system: str = SYSTEM
    instruction: str | None = None
    answer_format: Annotated[str, AfterValidator(_has_answer)] = ANSWER_FORMAT
    thinking: bool | None = None  # None leaves it to the model's template.
    grader: Slug | None = None

    @property
    def answer_line(self) -> AnswerLine:
        return AnswerLine(self.answer_format)

    @property
    def asking(self) -> str:
        """The instruction. Unless one is given, it asks for the answer's format."""
        if self.instruction is not None:
            return self.instruction
        line = self.answer_format.replace(ANSWER, "...")
        return (
            INSTRUCTION if self.answer_format == ANSWER_FORMAT else f"Please reason step by step, and end with: {line}"
        )

    def of_method(self, name: str, options: Mapping[str, Any]) -> "Task":
        """The task of a method's trained model, which a run's options may give an answer line of its own."""
        given = options.get(name.replace("-", "_") + OWN_FORMAT, self.answer_format)
        return Task(**self.model_dump() | {"answer_format": given})


PAPERS_TASK = Task()


class LlmLingua(Section):
    force_tokens: list[str] = []
    force_reserve_digit: bool = False
    drop_consecutive: bool = False


class Sweep(Section):
    strengths: Strengths
    budgets: Budgets
    tokenskip_ratios: Ratios | None = None


class OurOptions(BaseModel):
    """The keys of a run's `options` that our own methods read."""

    model_config = ConfigDict(strict=True)

    fs_bon_samples: PositiveInt = 16
    plus_samples: NonNegativeInt = 2
    plus_recipe: dict[str, Any] = {}


class Run(Section):
    """One backbone on one data set."""

    backbone: ModelSource
    dataset: Dataset
    task: Task
    decoding: Decoding
    recipe: Recipe
    seed: int
    cap: PositiveInt
    hra_cap: PositiveInt
    ratios: Ratios
    strengths: Annotated[Strengths, Field(min_length=1)]
    budgets: Budgets
    bfr_budgets: Annotated[list[PositiveInt], Field(min_length=1), Distinct]
    tokenskip_ratios: Ratios
    tokenskip_longest: PositiveInt | None
    tokenskip_scaled_cap: bool
    llmlingua: LlmLingua
    mild: Sweep
    strong: Sweep
    lengths: Budgets
    options: dict[str, Any]  # for methods that have settings of their own

    @field_validator("options")
    @classmethod
    def _our_options(cls, options: dict[str, Any], read: ValidationInfo) -> dict[str, Any]:
        changes = OurOptions(**options).plus_recipe
        if changes and (recipe := read.data.get("recipe")):
            TypeAdapter(dict[str, Recipe]).validate_python({"plus_recipe": recipe.model_dump() | changes})
        return {key: _has_answer(value) if key.endswith(OWN_FORMAT) else value for key, value in options.items()}

    @model_validator(mode="after")
    def _servable(self) -> Self:
        rank = max(self.recipe.rank, OurOptions(**self.options).plus_recipe.get("rank", 0))
        if self.decoding.engine == "vllm" and rank > VLLM_RANKS[-1]:
            raise ValueError(f"vLLM serves LoRA ranks up to {VLLM_RANKS[-1]}; lower recipe.rank, or use another engine")
        return self

    @property
    def strongest(self) -> str:
        return min(self.strengths, key=STRENGTHS.__getitem__)


class Teacher(Section):
    model: str
    base_url: str | None = None
    key_variable: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] = "OPENAI_API_KEY"
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None  # Many current models refuse to be given one.
    keep: Annotated[float, Field(ge=0, le=1)] = 0.25


class Lpd(Section):
    """Logic-Preserving Distillation, done once for all runs."""

    backbone: ModelSource
    dataset: Dataset
    task: Task
    decoding: Decoding
    seed: int
    cap: PositiveInt
    samples: PositiveInt
    teacher: Teacher
    pruner: ModelSource
    schedule: Schedule


class Methods(Section):
    """Table 1's rows, besides Original and the paper's own."""

    prompted: Annotated[list[Slug], Distinct]
    trained: Annotated[list[Slug], Distinct]


class Study(Section, Generic[T]):
    """One stage for each of the runs with each of the values."""

    runs: Annotated[list[Slug], Distinct]
    each: Annotated[list[T], Distinct]

    def of(self, run: str) -> list[T]:
        return self.each if run in self.runs else []


class Experiment(Section):
    name: str
    note: str
    lpd: Lpd
    runs: Annotated[dict[Slug, Run], Field(min_length=1)]
    methods: Methods
    allowed_loss: Annotated[float, Field(ge=0, le=100)] = 2  # points of accuracy, for the recommendation
    ablations: Study[Literal["hra", "lpd", "dag"]]
    min_ratios: Study[Annotated[float, Field(gt=0, le=1)]]
    seeds: Study[int]
    sweeps: Study[Literal["mild", "strong"]]
    transfer: Study[Slug]
    controls: Study[Slug]

    @model_validator(mode="after")
    def _studies_can_run(self) -> Self:
        for key, study in self:
            if isinstance(study, Study) and (unknown := set(study.runs) - set(self.runs)):
                raise ValueError(f"{key}.runs names `{min(unknown)}`, which is no run; use {', '.join(self.runs)}")
        for name, run in self.runs.items():
            lacking = [f"`{sweep}.strengths`" for sweep in self.sweeps.of(name) if not getattr(run, sweep).strengths]
            lacking += [
                f"`{test}` in other_tests" for test in self.transfer.of(name) if test not in run.dataset.other_tests
            ]
            if lacking:
                raise ValueError(f"the run `{name}` is listed for a study that needs {lacking[0]}; give it that")
        return self

    @model_validator(mode="after")
    def _free_names(self) -> Self:
        if taken := {"lpd", "all"} & set(self.runs):
            raise ValueError(f"`{min(taken)}` names other stages' outputs; give the run another name")
        return self

    def run(self, name: str) -> Run:
        if name not in self.runs:
            raise UserError(f"experiment `{self.name}` has no run `{name}`; use {', '.join(self.runs)}")
        return self.runs[name]


class Resources(Section):
    """How the work is done, never what comes of it. No stage depends on these."""

    batch_size: PositiveInt | None = None
    memory_gb: PositiveFloat | None = None
    gpus_per_stage: PositiveInt = 1
    concurrency: PositiveInt = 8
    checkpoint_seconds: Annotated[float, Field(ge=0)] = 120
    launcher: str = ""
    report_to: list[str] = []


class Params(Section):
    selected: str = ""  # the digest of the experiment as `ctrlcot select` wrote it
    experiment: Experiment
    resources: Resources


def validated(section: type[S], given: Any, origin: object) -> S:
    try:
        return section.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        message = fault["msg"].removeprefix("Value error, ")
        # A key that was pasted in place of its variable's name must not be echoed.
        if fault["type"] not in ("missing", "value_error") and "key_variable" not in fault["loc"]:
            message += f", not {str(fault['input'])[:40]}"
        place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
        raise UserError(": ".join(filter(None, [str(origin), place, message]))) from None


def read_yaml(path: Path) -> Any:
    try:
        return YAML(typ="safe").load(path)
    except FileNotFoundError:
        raise UserError(f"there is no {path} here; run this in a ctrlcot project's folder") from None
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())[:300]}") from None


def read_params(path: Path = PARAMS) -> Any:
    given = read_yaml(path)
    if isinstance(given, dict) and "catalogue" in given:
        raise UserError(f"{path} is in the form of an earlier release; run `ctrlcot upgrade` in its folder")
    return given


def load_params(path: Path = PARAMS) -> Params:
    return validated(Params, read_params(path), path)
