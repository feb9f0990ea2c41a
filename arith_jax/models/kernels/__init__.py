"""Faster ways to compute `attention.attend`. A table test holds each of them equal to it."""
