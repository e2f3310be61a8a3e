"""Shape and type rules."""
