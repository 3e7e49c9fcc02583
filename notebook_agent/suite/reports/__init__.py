"""The results of `test`, `coverage` and `mutate`, as text, HTML and JUnit XML."""
