"""Times hutch beside its rivals. Each module in measures/ yields rows from `measure(bench)`."""
