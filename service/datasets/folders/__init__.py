"""Folders of Parquet files, which are read a batch at a time and never held whole."""
