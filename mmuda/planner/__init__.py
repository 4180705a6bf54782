"""From a user's folders to a data profile, a plan and a config."""
