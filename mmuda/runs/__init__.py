"""What a run stores: checkpoints, results, its work folder, and the model that they hold."""
