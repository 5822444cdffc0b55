"""The file that `-o` names: checked before any work, with the unfinished work kept beside it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from ctrlcot.console import UserError, say
from ctrlcot.data.answers import answer_columns
from ctrlcot.data.columns import plain
from ctrlcot.data.fields import Row
from ctrlcot.data.outputs import reply_of
from ctrlcot.data.rows import read_rows
from ctrlcot.store.files import remove, write_jsonl


def _subject(row: Row, added: Sequence[str]) -> str:
    """What a row is about: its question if it has one, so that new outputs for the same problems still match."""
    with suppress(UserError):
        for role in ("question", "answer"):
            if value := next(iter(row.values(role).values()), None):
                return json.dumps(value, default=str)
    return json.dumps({key: value for key, value in row.cells.items() if key not in added}, default=str)


def _with_gold(row: Row, added: dict[str, Any]) -> dict[str, Any]:
    """An added field may replace the gold answer's column, such as Alpaca's `output` or AQuA's `correct`."""
    if not set(map(plain, row.cells)).isdisjoint(added):
        for name, value in (answer_columns(row) or reply_of(row)).items():
            if plain(name) in added:
                return row.with_fields({"gold": value} | added)
    return row.with_fields(added)


@dataclass(frozen=True)
class Destination:
    path: Path
    force: bool = False

    @property
    def work(self) -> Path:
        return self.path.with_name(f".{self.path.name}.unfinished")

    @contextmanager
    def claimed(self, rows: Sequence[Row], added: Sequence[str]) -> Iterator[Path]:
        """Yield a folder for a cache, which outlives a failure if it holds any work. The command adds `added`."""
        if self.path.exists() and self.path.stat().st_size:
            if not (self.force or self._is_earlier_result(rows, added)):
                raise UserError(
                    f"{self.path} exists, and is not this command's result for these rows; "
                    "give another name, or replace it with --force"
                )
            say(f"{self.path} will be replaced")
        try:
            self.work.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path.parent).close()
            if self.path.exists():
                self.path.open("a").close()
        except OSError as error:
            self._tidy()
            raise UserError(f"{self.path} cannot be written ({error.strerror}); give another -o") from None
        if self._has_work():
            say(f"Carrying on from {self.work}")
        try:
            yield self.work
        finally:
            self._tidy()

    def write(self, rows: Iterable[tuple[Row, dict[str, Any]]]) -> None:
        # The draft lies with the work, so that a kill leaves nothing else behind.
        write_jsonl(draft := self.work / "result.jsonl", (_with_gold(row, added) for row, added in rows))
        draft.replace(self.path)
        remove(self.work)

    def _has_work(self) -> bool:
        return any(self.work.rglob("*.rows"))

    def _tidy(self) -> None:
        with suppress(OSError):
            if not self._has_work():
                remove(self.work)

    def _is_earlier_result(self, rows: Sequence[Row], added: Sequence[str]) -> bool:
        """Whether it has the command's fields, and at least half of its rows are about the input's."""
        try:
            old = read_rows(self.path, rows[0].columns.named)
        except UserError:
            return False
        if not all(name in row.cells for row in old for name in added):
            return False
        subjects = {_subject(row, added) for row in rows}
        return 2 * sum(_subject(row, added) in subjects for row in old) >= len(old)
