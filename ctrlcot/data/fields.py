"""One row of a user's file, and its values by role."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

from ctrlcot.console import UserError
from ctrlcot.data.columns import Columns, by_plain_name, plain
from ctrlcot.data.layouts import dig, implied

# Half of an emoji, which a tool that counts in UTF-16 has cut. JSON can hold one, but no tokenizer takes it.
_SURROGATE = re.compile("[\ud800-\udfff]")


def blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value != value or value == []


def tidy(text: str) -> str:
    """Text for a prompt, without the differences that an editor hides."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text.replace("\xa0", " "))).strip()


@dataclass(frozen=True)
class Row:
    where: str  # the file and line, for messages
    cells: dict[str, Any]
    columns: Columns
    sheet: str = ""  # In a spreadsheet, its delimiter, which says something about how it writes numbers.

    @cached_property
    def roles(self) -> dict[str, list[str]]:
        return self.columns.roles(tuple(self.cells))

    @cached_property
    def implied(self) -> dict[str, Any]:
        with self.located():
            return {role: value for role, value in implied(self.cells, self.columns).items() if not blank(value)}

    @property
    def solved(self) -> bool:
        """Whether `ctrlcot solve` wrote the row. Its `output` is then the model's, whatever else the row holds."""
        return all(key in self.cells for key in ("output", "total_tokens", "stop"))

    def given(self, role: str) -> dict[str, Any]:
        """The values of the columns that were named for this role, or else that have its usual names."""
        if role in self.columns.named:
            found = {name: self.cells.get(name, dig(self.cells, name)) for name in self.columns.named[role]}
            for name, value in found.items():
                if value is None and plain(name) not in map(plain, self.cells):
                    raise self.error(f"there is no column `{name}` (the row has {self._names()}); check --column")
            return found
        keys = self.roles[role]
        if len(keys) > 1 and len(set(map(plain, keys))) < len(keys):
            first, second, *_ = (key for key in keys if sum(plain(key) == plain(other) for other in keys) > 1)
            raise self.error(f"both `{first}` and `{second}` are given; keep one")
        return {key: self.cells[key] for key in keys}

    def values(self, role: str) -> dict[str, Any]:
        """Those of them that are not blank or, if there is none, what the row's layout implies."""
        named = role in self.columns.named
        if named or self.roles[role]:
            found = {name: value for name, value in self.given(role).items() if not blank(value)}
            if found or named:
                return found
        return {role: self.implied[role]} if role in self.implied else {}

    def text(self, name: str, value: Any) -> str:
        if isinstance(value, str):
            return (value if value.isascii() else _SURROGATE.sub("\ufffd", value)).replace("\r\n", "\n")
        if isinstance(value, dict | list):
            inside = ", ".join(map(str, value))[:80] if isinstance(value, dict) else "0, 1 and so on"
            raise self.error(
                f"`{name}` holds a {type(value).__name__}; name one of its parts ({inside}) "
                f"with --column ROLE={name}.PART"
            )
        if blank(value):
            return ""
        return format(Decimal(repr(value)), "f").removesuffix(".0") if isinstance(value, float) else str(value)

    def find(self, names: Sequence[str]) -> str:
        """The text under the first of these names, in any letter case, or ""."""
        keys = by_plain_name(tuple(self.cells))
        return next((self.text(name, self.cells[keys[plain(name)]]) for name in names if plain(name) in keys), "")

    def need(self, role: str) -> str:
        for name, value in self.given(role).items():
            if value is not None:
                return self.text(name, value)
        raise self.lacks(role)

    def lacks(self, role: str, remedy: str = "") -> UserError:
        """A column that is there but empty needs a value. One that is absent may have another name."""
        empty = next(iter(self.given(role)), None)
        if "custom_id" in self.cells:
            remedy = "add the columns of another file that has the same `custom_id`, with --join FILE"
        remedy = "add one" if empty else remedy or f"add one, or name its column with --column {role}=NAME"
        return self.error(f"no value for `{empty or role}` (the row has {self._names()}); {remedy}")

    def error(self, message: str) -> UserError:
        return UserError(f"{self.where}: {message}")

    @contextmanager
    def located(self) -> Iterator[None]:
        try:
            yield
        except UserError as error:
            raise self.error(str(error)) from None

    def with_fields(self, added: dict[str, Any]) -> dict[str, Any]:
        """The cells with these added. One of the same name, in any letter case, is replaced."""
        names = set(map(plain, added))
        return {key: value for key, value in self.cells.items() if key in added or plain(key) not in names} | added

    def _names(self) -> str:
        return ", ".join(key for key, value in self.cells.items() if not blank(value))[:120]
