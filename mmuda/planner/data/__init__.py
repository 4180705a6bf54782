"""Reading, checking and profiling a user's data."""
