"""The `ctrlcot` command."""
