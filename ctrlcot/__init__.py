"""CtrlCoT: dual-granularity chain-of-thought compression for controllable reasoning."""

import os

# These libraries read their settings on import, so the defaults are set before any of them loads.
for _name, _value in {
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_UPDATE_DOWNLOAD_COUNTS": "0",
    "VLLM_NO_USAGE_STATS": "1",
    "DVC_NO_ANALYTICS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}.items():
    os.environ.setdefault(_name, _value)
