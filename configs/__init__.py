"""Presets. Each file has `get_config`, and states its command and the score to expect."""
