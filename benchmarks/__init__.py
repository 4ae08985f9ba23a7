"""Times regfit through HTTP beside its peers. Run `python -m benchmarks --help`."""
