"""Faster ways to compute `transformer.attend`. A table test holds each of them equal to it."""
