"""One file for each method. Nothing here knows about paths, DVC or a particular engine."""
