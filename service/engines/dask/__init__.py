"""The workers of a Dask cluster. They share no disk with the service, and may serve several replicas."""
