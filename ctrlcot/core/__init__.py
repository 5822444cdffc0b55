"""What every other package builds on: params, records, prompts, models, files and the cache."""
