"""One module for each suite, with `cases(config)` that yields its Cases one at a time.

A suite that races nobody has `measurements(config)` instead, which yields its results.
A suite may set `DEVICES` (default: the CPU alone) and `BY_DEFAULT = False`.
"""
