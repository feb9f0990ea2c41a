"""Problems in, answers out."""
