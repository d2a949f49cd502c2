"""The code behind tools/bench and tools/try."""
