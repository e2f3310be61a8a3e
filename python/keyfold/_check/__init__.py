"""`keyfold check`: fixed calls whose results must have the digests that were recorded for them."""
