"""What methods are made from."""
