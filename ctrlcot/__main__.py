"""`python -m ctrlcot`."""

from ctrlcot.commands.cli import main

main(prog_name="ctrlcot")
