"""CtrlCoT: dual-granularity chain-of-thought compression for controllable reasoning."""

import os
from typing import TYPE_CHECKING

# These libraries read their settings on import, so the defaults are set before any of them loads.
for _name, _value in {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "DVC_NO_ANALYTICS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
    # On a GPU, transformers would download and run unpinned kernels from the hub, and fail without a network.
    "USE_HUB_KERNELS": "NO",
}.items():
    os.environ.setdefault(_name, _value)
# httpcore2 2.19 fails on a time-out of over 24 days, such as one that is set to mean "never".
_WEEK = 7 * 24 * 3600
for _name in ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"):
    if int(os.environ.get(_name) or 0) > _WEEK:
        os.environ[_name] = str(_WEEK)

__all__ = ["Pruner", "Reasoner", "Solution", "UserError", "grade"]

if TYPE_CHECKING:
    from ctrlcot.api import Pruner, Reasoner, Solution, UserError, grade
else:

    def __getattr__(name: str) -> object:
        """Import the API on first use, so that the commands and stages start at once."""
        if name not in __all__:
            raise AttributeError(f"module 'ctrlcot' has no attribute '{name}'")
        from ctrlcot import api

        return getattr(api, name)
