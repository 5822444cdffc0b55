"""The words that we keep in Eq. 5, against those that `llmlingua` keeps: `python -m benchmarks.selection`."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

import click
from tabulate import tabulate

from benchmarks import inputs
from ctrlcot.config import LlmLingua
from ctrlcot.console import one_line_errors
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model
from ctrlcot.pruning.pruner import Pruner
from ctrlcot.pruning.select import choose
from ctrlcot.pruning.stock import open_compressor
from ctrlcot.pruning.words import OPERATORS, Span, join, spans

RATIOS = [0.3, 0.5, 0.7, 0.9]


def _remembering(network: Callable[..., Any]) -> Callable[..., Any]:
    """The library runs its model again for each ratio, on the same input."""
    known = {}

    def run(input_ids: Any, attention_mask: Any) -> Any:
        if (key := str(input_ids.tolist())) not in known:
            known[key] = network(input_ids=input_ids, attention_mask=attention_mask)
        return known[key]

    return run


def _by_library(compressor: Any, text: str, ratio: float) -> tuple[str, set[int]]:
    """The library's own text, and the places in the trace of the characters that it kept."""
    result = compressor.compress_prompt(text, rate=ratio, return_word_label=True, word_sep="\n", label_sep=" ")
    kept, at = set[int](), 0
    for line in result["fn_labeled_original_prompt"].split("\n"):
        word, _, label = line.rpartition(" ")
        # A word that its tokenizer has respelt is not in the trace, and must not match one far ahead.
        if (start := text.find(word, at, at + len(word) + 40)) >= 0:
            at = start + len(word)
            kept.update(range(start, at) if label == "1" else ())
    return result["compressed_prompt"], kept


def _tally(text: str, kept: list[Span]) -> Counter[str]:
    """Numbers and operators. Markdown's bold type and bullets are no operators."""
    markdown = {at for found in re.finditer(r"(?m)\*\*|^ *[-*] ", text) for at in range(*found.span())}
    return Counter(
        "Numbers" if text[start].isdigit() else "Operators"
        for start, end in kept
        if text[start].isdigit() or (text[start:end] in OPERATORS and start not in markdown)
    )


def compare(model: Model, vocabulary: Vocabulary, texts: list[str]) -> list[dict[str, Any]]:
    """Two rows for each ratio. The overlap is the share that both keep of the words that either keeps whole."""
    all_scores = Pruner(model).score(texts)
    compressor = open_compressor(model, vocabulary, LlmLingua())
    compressor.model = _remembering(compressor.model)
    reached, counts = defaultdict(list), defaultdict[tuple[float, str], Counter[str]](Counter)
    for text, scores in zip(texts, all_scores, strict=True):
        places = spans(text)
        for ratio, ours in zip(RATIOS, choose(text, scores, RATIOS, vocabulary.count), strict=True):
            rebuilt, characters = _by_library(compressor, text, ratio)
            touched = [place for place in places if not characters.isdisjoint(range(*place))]
            theirs = [place for place in touched if characters.issuperset(range(*place))]
            for rule, output, kept, begun in (
                ("ours", join(text, ours), ours, ours),
                ("llmlingua", rebuilt, theirs, touched),
            ):
                reached[ratio, rule].append(vocabulary.count(output) / vocabulary.count(text))
                counts[ratio, rule] += _tally(text, kept) + Counter(
                    either=len({*ours, *theirs}), both=len({*ours} & {*theirs}), lines=output.count("\n"),
                    split=_tally(text, begun)["Numbers"] - _tally(text, kept)["Numbers"],
                )  # fmt: skip
    whole = sum((_tally(text, spans(text)) + Counter(lines=text.count("\n")) for text in texts), Counter[str]())
    return [
        {
            "Ratio": ratio,
            "Rule": rule,
            "Reached": fmean(reached[ratio, rule]),
            "Mean miss": fmean(abs(share - ratio) for share in reached[ratio, rule]),
            "Overlap": own["both"] / own["either"],
            **{kind: own[kind] / max(whole[kind], 1) for kind in ("Numbers", "Operators")},
            "Numbers split": own["split"],
            "Line breaks": own["lines"] / max(whole["lines"], 1),
        }
        for (ratio, rule), own in counts.items()
    ]


@click.command()
@click.argument("names", nargs=-1, required=True)
@click.option("--model", default=inputs.STOCK_BASE.name, show_default=True)
@click.option("--count", default=50, show_default=True, help="How many traces to take from the start of each file.")
def main(names: tuple[str, ...], model: str, count: int) -> None:
    """NAMES are files of $CTRLCOT_DATA_DIR/traces, without their ending."""
    with one_line_errors():
        for name in names:
            texts = [trace["output"] for trace in inputs.traces(name)[:count]]
            rows = compare(Model(model), Vocabulary(inputs.SMOL), texts)
            click.echo(f"{name}\n{tabulate(rows, 'keys', 'github', floatfmt='.3f')}")


if __name__ == "__main__":
    main()
