"""The trainer, which takes every run from its config to its stored result, alone or in a group."""
