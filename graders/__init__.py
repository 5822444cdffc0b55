"""Your own graders: each is a file with a function `grade(gold, output)`. See docs/tasks.md."""
