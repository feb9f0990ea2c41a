"""The layers that models and position schemes are made of, and a model's dimensions."""
