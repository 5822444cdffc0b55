"""Puts the files that `ctrlcot init` copies into the wheel, so that each has one source."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Template(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version != "editable":
            names = Path(self.root, "ctrlcot/commands/template.txt").read_text(encoding="utf-8").split()
            build_data["force_include"] |= {name: f"ctrlcot/template/{name}" for name in names}
