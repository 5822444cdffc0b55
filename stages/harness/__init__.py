"""What every stage does around its own work: check, record, and publish."""
