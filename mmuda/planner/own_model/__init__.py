"""Starting from a network that the user has trained."""
