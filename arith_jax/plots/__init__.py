"""Result files in, figures out."""
