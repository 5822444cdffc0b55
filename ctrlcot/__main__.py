"""`python -m ctrlcot`."""

from ctrlcot.cli import main

main(prog_name="ctrlcot")
