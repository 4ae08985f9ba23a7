"""What the service keeps: a database of datasets and jobs, and their files."""
