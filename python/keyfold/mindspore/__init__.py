"""MindSpore's adapter. keyfold loads it by itself, so nothing here is public."""
