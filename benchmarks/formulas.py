"""What a file from `ctrlcot prune` keeps of its traces: `python -m benchmarks.formulas FILE TOKENIZER`."""

import json
import re
from collections import defaultdict
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import click

from ctrlcot.data.rows import read_rows
from ctrlcot.model.chat import Vocabulary
from ctrlcot.model.models import Model


def _numbers(text: str) -> set[str]:
    """Found without the pruner's own pattern, so that a fault in that one shows."""
    return set(re.findall(r"\d+(?:\.\d+)?", text))


def _balanced(text: str) -> bool:
    depths = [0, *accumulate(1 if brace == "{" else -1 for brace in re.findall("[{}]", text))]
    return min(depths) == depths[-1] == 0


def _figures(pairs: list[tuple[str, str]], vocabulary: Vocabulary) -> dict[str, float]:
    kept = [len(_numbers(cut) & _numbers(text)) / len(_numbers(text)) for text, cut in pairs if _numbers(text)]
    return {
        "realised_ratio": round(fmean(vocabulary.count(cut) / vocabulary.count(text) for text, cut in pairs), 4),
        "numbers_kept": round(fmean(kept), 4),
        "numbers_kept_at_worst": round(min(kept), 4),
        "traces_with_a_split_number": sum(not _numbers(cut) <= _numbers(text) for text, cut in pairs),
        "traces_newly_unbalanced": sum(_balanced(text) and not _balanced(cut) for text, cut in pairs),
    }


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("tokenizer")
def main(file: Path, tokenizer: str) -> None:
    pairs, vocabulary = defaultdict(list), Vocabulary(Model(tokenizer))
    for row in read_rows(file):
        pairs[row.cells["ratio"]].append((row.need("output"), row.cells["pruned"]))
    click.echo(json.dumps({ratio: _figures(own, vocabulary) for ratio, own in pairs.items()}, indent=2))


if __name__ == "__main__":
    main()
