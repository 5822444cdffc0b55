"""The `ctrlcot` command. Each subcommand imports what it needs, so that `--help` is quick."""

import gc
from collections.abc import Callable
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ctrlcot.console import UserError, one_line_errors
from ctrlcot.data.columns import ALIASES, NOTATIONS, Columns, parse_columns

if TYPE_CHECKING:
    from ctrlcot.commands.destination import Destination
    from ctrlcot.data.fields import Row

Named = dict[str, list[str]]
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # The collector's default pace costs PyTorch and transformers over a second of their import.
        gc.set_threshold(200_000)
        with one_line_errors():
            return super().invoke(ctx)


def _destination(required: bool = True) -> Callable[[Any], Any]:
    def check(_: click.Context, __: click.Parameter, path: Path | None) -> Path | None:
        if path and path.suffix != ".jsonl":
            raise click.BadParameter("the result is JSON Lines, so its name must end in .jsonl")
        return path

    out = click.option("-o", "--out", type=FILE, required=required, callback=check, help="The JSONL file to write.")
    force = click.option("--force", is_flag=True, help="Replace that file, even if it is not an earlier result.")
    return lambda command: out(force(command))


_columns = click.option(
    "--column", "columns", multiple=True, metavar="ROLE=NAME", callback=lambda _, __, given: parse_columns(given),
    help=f"Name a column, as in question=Body. The roles are {', '.join([*ALIASES, *NOTATIONS])}.",
)  # fmt: skip
_join = click.option("--join", type=FILE, help="Add the columns of this file's rows that have the same `custom_id`.")


def _rows(file: Path, columns: Named, join: Path | None = None) -> "list[Row]":
    from ctrlcot.data.answers import settled
    from ctrlcot.data.rows import read_rows

    return settled(read_rows(file, columns, join))


def _out(path: Path, force: bool) -> "Destination":
    from ctrlcot.commands.destination import Destination

    return Destination(path, force)


def _options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


_decoding_options = _options(
    click.option("--thinking/--no-thinking", default=None, help="[default: as the model or the run does]"),
    click.option("--dtype", type=click.Choice(["auto", "bfloat16", "float16", "float32"])),
    click.option("--temperature", type=click.FloatRange(0, 2), help="Sample the outputs. 0 is greedy."),
    click.option("--seed", type=click.IntRange(0), help="For the samples."),
)
_reasoner_options = _options(
    click.option("--run", help="A trained run of this project."),
    click.option("--model", help="A hub id, a model's folder, or an export."),
    click.option("--max-new-tokens", type=click.IntRange(1), help="[default: 1024, or 8192 with thinking]"),
    click.option("--engine", type=click.Choice(["auto", "transformers", "vllm", "openai"])),
    click.option("--base-url", help="An OpenAI-compatible server to generate on."),
    click.option("--served-model", help="The model's name on that server. [default: the one that you gave]"),
    _decoding_options,
)


@click.group(cls=_Commands)
@click.version_option(package_name="ctrlcot")
def main() -> None:
    """Make a language model reason in fewer tokens."""


@main.command()
@click.argument("file", type=FILE)
@_columns
@_join
@_destination()
def grade(file: Path, columns: Named, join: Path | None, out: Path, force: bool) -> None:
    """Read `gold` and `output`, and add `correct`."""
    from ctrlcot.commands.rowwise import grade_rows

    # Grading only adds to each row, so its result may take the input's place.
    grade_rows(_rows(file, columns, join), _out(out, force or out.resolve() == file.resolve()))


@main.command()
@click.argument("file", type=FILE)
@click.option(
    "--ratio",
    "ratios",
    type=click.FloatRange(0, 1, min_open=True),
    multiple=True,
    required=True,
    help="The share of tokens to keep. Give it once for each ratio.",
)
@click.option("--pruner", help="A hub id or folder. [default: the project's trained pruner, else the stock model]")
@click.option("--tokenizer", help="The model whose tokens are counted. [default: the project's first backbone]")
@click.option("--by-word", is_flag=True, help="Drop single words and symbols, as the paper does, even inside formulas.")
@_columns
@_destination()
def prune(
    file: Path, ratios: tuple[float, ...], pruner: str | None, tokenizer: str | None, by_word: bool,
    columns: Named, out: Path, force: bool,
) -> None:  # fmt: skip
    """Read `output`, and write a row with `ratio` and `pruned` for each ratio."""
    from ctrlcot.commands.rowwise import prune_rows

    source = {"model": pruner, "tokenizer": tokenizer, "formula_safe": not by_word}
    prune_rows(_rows(file, columns), ratios, source, _out(out, force))


@main.command()
@click.argument("question", required=False)
@click.option("--file", type=FILE, help="Rows with a `question`. Each gains `output` and `tokens`.")
@click.option(
    "--budget",
    "budgets",
    type=click.IntRange(1),
    multiple=True,
    help="The most reasoning tokens. Give it once for each budget. [default: budget-free]",
)
@click.option("--no-limit", is_flag=True, help="Only ask for the budget, as the paper does. The model may write more.")
@click.option("--plus", is_flag=True, help="The run's ctrlcot-plus reasoner.")
@_reasoner_options
@_columns
@_destination(required=False)
def solve(
    question: str | None, file: Path | None, out: Path | None, budgets: tuple[int, ...], max_new_tokens: int | None,
    no_limit: bool, columns: Named, force: bool, **source: Any,
) -> None:  # fmt: skip
    """Answer one question, or a file of them."""
    if bool(question and question.strip()) == bool(file):
        raise UserError("give either a question or --file")
    if file and not out:
        raise UserError("--file needs somewhere to write; add -o OUT.jsonl")
    from ctrlcot.commands.rowwise import solve_rows
    from ctrlcot.data.fields import Row

    rows = _rows(file, columns) if file else [Row("the question", {"question": question}, Columns())]
    solve_rows(rows, source, budgets, max_new_tokens, not no_limit, _out(out, force) if out else None)


@main.command()
@click.argument("file", type=FILE)
@_reasoner_options
@_columns
@_join
@_destination()
def recover(
    file: Path, columns: Named, join: Path | None, out: Path, force: bool, max_new_tokens: int | None, **source: Any
) -> None:
    """Expand each row's `pruned` or `output`, and add `recovered` and `answer_survives`."""
    from ctrlcot.commands.rowwise import recover_rows

    recover_rows(_rows(file, columns, join), source, max_new_tokens, _out(out, force))


@main.command()
@click.argument("files", nargs=-1, required=True, type=FILE)
@click.option("--tokenizer", help="Count tokens with this model. [default: the files' own `tokens`]")
@click.option("--cap", type=click.IntRange(1), help="The first file's token cap. It adds the Truncation rows.")
@click.option(
    "--against", metavar="ROW", multiple=True, help="Add every row's paired change from the row of this name."
)
@click.option("--format", "style", type=click.Choice(["md", "csv", "tex", "json"]), default="md", show_default=True)
@_columns
@_join
def score(
    files: tuple[Path, ...], tokenizer: str | None, cap: int | None, against: tuple[str, ...], style: str,
    columns: Named, join: Path | None,
) -> None:  # fmt: skip
    """Turn saved outputs into table rows. CR is against the first file."""
    from ctrlcot.commands.score import score_files

    rows = {file: _rows(file, columns, join) for file in files}
    click.echo(score_files(rows, tokenizer, cap, style, against), nl=False)


@main.command()
@click.argument("run")
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--budgeted", is_flag=True, help="The Budget-Controlled Reasoner, not the Budget-Free one.")
@click.option("--plus", is_flag=True, help="The ctrlcot-plus reasoner, which takes a budget.")
@click.option("--merge", is_flag=True, help="A whole model with the adapter merged in.")
@click.option("--budget", type=click.IntRange(1), help="The budget for a client that gives none.")
@click.option("--as-trained", is_flag=True, help="Take the adapter on disk, even if the project has changed since.")
def export(
    run: str, folder: Path, budgeted: bool, plus: bool, merge: bool, budget: int | None, as_trained: bool
) -> None:
    """Write a run's reasoner as a PEFT adapter or a merged model, with its card."""
    from ctrlcot.commands.export import export_run

    export_run(run, folder, "plus" if plus else "bcr" if budgeted or budget else "bfr", merge, as_trained, budget)


@main.command()
@click.argument("folder", metavar="DIR", type=FOLDER)
@click.option("--model", help="The backbone: a hub id or a folder. [default: SmolLM2-135M-Instruct]")
@click.option("--train", help="Problems: a file or a hub id. [default: the demo's]")
@click.option("--test", help="Test problems. [default: split off from --train]")
@click.option("--cap", type=click.IntRange(1), help="The most tokens in an output. [default: measured on the model]")
@click.option("--system", help="The system prompt. [default: the rows' own if all have the same, else the paper's]")
@click.option("--instruction", help="What goes before each question. [default: one that asks for the answer format]")
@click.option("--answer-format", help="A reply's last line, as in 'Answer: {answer}'. [default: a LaTeX box]")
@click.option("--grader", type=FILE, help="A Python file with a function `grade(gold, output)`.")
@_decoding_options
@_columns
def init(
    folder: Path, model: str | None, train: str | None, test: str | None, cap: int | None, columns: Named,
    grader: Path | None, dtype: str | None, temperature: float | None, seed: int | None, **task: Any,
) -> None:  # fmt: skip
    """Write a new project, in which `make table1` works."""
    from ctrlcot.commands.init import init_project
    from ctrlcot.config import chosen_decoding

    given = {key: value for key, value in task.items() if value is not None}
    init_project(folder, model, train, test, columns, cap, given, chosen_decoding(dtype, temperature, seed), grader)


@main.command()
def check() -> None:
    """Validate params.yaml, and look for the teacher's key."""
    from ctrlcot.commands.preflight import check_project

    check_project()


@main.command()
def fetch() -> None:
    """Download every model and data set that the experiment needs."""
    from ctrlcot.commands.preflight import fetch_all

    fetch_all()


@main.command()
def doctor() -> None:
    """Try this machine on each backbone before a long run."""
    from ctrlcot.commands.doctor import examine

    examine()


@main.command()
def plan() -> None:
    """List what `make table1` would run, with estimates of its cost here."""
    from ctrlcot.commands.plan import plan_table

    click.echo(plan_table().markdown(), nl=False)


@main.command()
@click.option("--clear", is_flag=True, help="Delete the entries that no current result uses.")
def cache(clear: bool) -> None:
    """Show the size of the cache."""
    from ctrlcot.commands.housekeeping import cache_table

    click.echo(cache_table(clear).markdown(), nl=False)


@main.command()
@click.argument("experiment")
def select(experiment: str) -> None:
    """Write an experiment of experiments.yaml into params.yaml."""
    from ctrlcot.commands.experiments import select_experiment

    select_experiment(experiment)


@main.command()
def upgrade() -> None:
    """Carry a project of an earlier release over to this one."""
    from ctrlcot.commands.upgrade import upgrade_project

    upgrade_project()


@main.command(hidden=True)
@click.argument("targets", nargs=-1)
@click.option("--jobs", type=click.IntRange(0), default=1, help="How many stages at once. With 0 there is no limit.")
@click.option("--keep-going", is_flag=True, help="A failure stops only the stages that need its output.")
def repro(targets: tuple[str, ...], jobs: int, keep_going: bool) -> None:
    """`dvc repro` for the Makefile: it checks the project first, and leaves out DVC's own lines."""
    from ctrlcot.commands.graph import reproduce
    from ctrlcot.commands.preflight import check_project

    check_project(call_teacher=True)
    reproduce(targets, jobs, keep_going)
