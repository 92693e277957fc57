"""Rewrites, one per file. Each edits a model in place and leaves its function as it was."""
