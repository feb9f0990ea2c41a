"""What a model does on a tape machine, one procedure to a file."""
