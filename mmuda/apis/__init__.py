"""One function for each command. Import them from `mmuda`, which loads each when it is needed."""
