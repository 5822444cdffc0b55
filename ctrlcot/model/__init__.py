"""A model on this machine or on a server: its files, chat template, attention and hardware."""
