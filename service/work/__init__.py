"""What runs inside a worker process: request bytes in, reply bytes out."""
