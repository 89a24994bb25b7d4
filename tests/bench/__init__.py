"""The benchmark, run by bin/bench. A section is a generator of `Row`s, and a wrong answer ends it."""
