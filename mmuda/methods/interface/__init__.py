"""What methods are written against: updates, batches, the network and its teachers."""
