"""Many runs, and one table of them."""
