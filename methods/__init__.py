"""Your own methods, one in each file. docs/adding-a-method.md shows how to write one."""
