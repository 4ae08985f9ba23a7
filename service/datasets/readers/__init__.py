"""One module per file format, each choosing the options of the library that reads it."""
