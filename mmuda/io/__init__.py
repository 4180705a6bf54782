"""Reading and writing users' files: images, masks, lists, classes and tables."""
