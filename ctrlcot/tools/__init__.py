"""The commands that work on a whole project: plan, doctor, fetch, cache, export, init."""
