"""Loaded by Python at start-up. It notes what each stage really opens, imports and connects to."""

import atexit
import json
import os
import sys
from pathlib import Path

seen = {"files": set(), "addresses": set()}


def _by_the_harness():
    """The harness reads all code and params, to notice later whether any changed."""
    frame = sys._getframe()
    while frame and frame.f_code.co_qualname not in ("Stage.__init__", "Stage.confirm_unchanged"):
        frame = frame.f_back
    return bool(frame)


def _note(event, arguments):
    if event == "open" and isinstance(arguments[0], str | Path) and not arguments[2] & (os.O_WRONLY | os.O_RDWR):
        path = os.path.abspath(arguments[0])  # noqa: PTH100
        if path.startswith(f"{Path.cwd()}/") and not _by_the_harness():
            seen["files"].add(path)
    elif event in ("socket.connect", "socket.bind") and isinstance(arguments[1], tuple):
        seen["addresses"].add(arguments[1][0])


def _save():
    modules = {vars(module).get("__file__") for module in list(sys.modules.values()) if hasattr(module, "__dict__")}
    root = f"{Path.cwd()}/"
    inside = [path for path in seen["files"] | modules if path and path.startswith(root)]
    files = [path.removeprefix(root) for path in inside if Path(path).is_file()]
    Path(".cache").mkdir(exist_ok=True)
    with Path(".cache/audit.jsonl").open("a") as log:
        row = {"stage": os.environ.get("DVC_STAGE"), "files": files, "addresses": list(seen["addresses"])}
        log.write(json.dumps(row) + "\n")


def audit():
    sys.addaudithook(_note)
    return _save


if sys.orig_argv[1:3] == ["-m", "stages.harness"]:
    if address := os.environ.get("WARM_PYTHON"):
        import warm

        warm.hand_over(address)
    atexit.register(audit())
