"""What answers the model."""
