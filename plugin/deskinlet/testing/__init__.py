"""Helpers for a host's tests, and the Gmail simulator."""
