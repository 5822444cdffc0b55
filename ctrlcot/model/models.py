"""Finding a model, on the hub or on disk, and naming its exact weights."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from weakref import WeakSet

from safetensors import safe_open

from ctrlcot.console import UserError, first_line
from ctrlcot.store.digest import digest_files
from ctrlcot.store.files import read_json

# No pickles and no code: neither is ever loaded.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.jinja"]
_OTHER_COPIES = ["*/*", "consolidated*"]


def _headers(folder: Path) -> Iterator[tuple[str, Any]]:
    for file in folder.glob("*.safetensors"):
        with safe_open(file, "numpy") as tensors:
            yield from ((name, tensors.get_slice(name)) for name in tensors.keys())  # noqa: SIM118


def tensor_shapes(folder: Path) -> dict[str, list[int]]:
    """The name and shape of every tensor in a model's or an adapter's folder."""
    return {name: header.get_shape() for name, header in _headers(folder)}


def stored_dtypes(folder: Path) -> set[str]:
    """As safetensors names them: BF16, F32 and so on."""
    return {header.get_dtype() for _, header in _headers(folder)}


@dataclass(frozen=True)
class Model:
    name: str
    revision: str = "main"

    @classmethod
    def named(cls, name: str, revision: str, project: Path) -> "Model":
        """A model as a project names it: a folder is relative to the project."""
        return cls(str(project / name) if (project / name).is_dir() else name, revision)

    @property
    def on_disk(self) -> bool:
        return Path(self.name).is_dir()

    @cached_property
    def folder(self) -> Path:
        """Where the config and the tokenizer are. The weights may not have been downloaded."""
        folder = self._fetch(_SMALL_FILES, self.revision)
        if not (folder / "config.json").exists():
            raise UserError(f"model `{self.name}` has no config.json; give a whole transformers model")
        return folder

    @cached_property
    def weights(self) -> Path:
        """The folder, with the weights in it."""
        folder = self._fetch([*_SMALL_FILES, "*.safetensors"], self.folder.name)
        if not any(folder.glob("*.safetensors")):
            raise UserError(
                f"model `{self.name}` has no .safetensors weights, and pickles are never loaded; convert it"
            )
        return folder

    @cached_property
    def fingerprint(self) -> str:
        """The hub commit, or the hash of the files on disk."""
        return digest_files(self.folder) if self.on_disk else self.folder.name

    @cached_property
    def config(self) -> dict[str, Any]:
        return read_json(self.folder / "config.json")

    def parameters(self) -> int:
        """How many weights it has. They are downloaded only if the hub does not say."""
        import huggingface_hub

        if not self.on_disk and not any(self.folder.glob("*.safetensors")):
            with suppress(OSError):
                if listed := huggingface_hub.model_info(self.name, revision=self.fingerprint).safetensors:
                    return listed.total
        return sum(map(math.prod, tensor_shapes(self.weights).values()))

    def _fetch(self, patterns: list[str], revision: str) -> Path:
        if self.on_disk:
            return Path(self.name)
        from huggingface_hub import errors, snapshot_download
        from tqdm.auto import tqdm

        class DownloadBar(tqdm):
            """Shows a bar only for bytes to download: the hub opens its bars on every call, cached or not."""

            # The hub leaves its bars open. Listed with ours, they would push each of ours down the screen.
            _instances: ClassVar[WeakSet[Any]] = WeakSet()

            def __init__(self, *args: Any, **options: Any) -> None:
                options.pop("name", None)
                options |= {"disable": options.get("unit") != "B", "leave": False}
                super().__init__(*args, **options)

            def display(self, *args: Any, **options: Any) -> Any:
                return bool(self.total) and super().display(*args, **options)

        try:
            return Path(
                snapshot_download(
                    self.name, revision=revision, allow_patterns=patterns,
                    ignore_patterns=_OTHER_COPIES, tqdm_class=DownloadBar,
                )
            )  # fmt: skip
        except errors.GatedRepoError:
            cause = "is gated; accept its licence on huggingface.co, then set HF_TOKEN"
        except errors.RevisionNotFoundError:
            cause = f"has no revision `{revision}`; give a branch, tag or commit that exists"
        except (errors.RepositoryNotFoundError, errors.HFValidationError):
            cause = "is neither a folder nor a model on the hub; check the name, or set HF_TOKEN if private"
        except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
            cause = (
                f"is not cached, and the hub did not serve it ({first_line(error.__cause__ or error)}); "
                "check the name, or run `ctrlcot fetch` where there is a network"
            )
        raise UserError(f"model `{self.name}` {cause}")
