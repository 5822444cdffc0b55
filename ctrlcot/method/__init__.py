"""The paper's method and baselines. Nothing here knows about paths, DVC or a particular engine."""
