"""Each area of methods: its options, its fields of the result, and its examples."""
