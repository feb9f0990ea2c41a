"""Other people's weights, mapped onto our models."""
