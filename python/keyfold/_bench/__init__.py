"""The benchmark harness behind `keyfold bench`."""
