"""What `/metrics` reports. No label holds anything that a caller chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter("regfit_requests", "HTTP requests.", ["operation", "status"], registry=registry)
        self.request_seconds = Histogram(
            "regfit_request_seconds", "Time to answer a request.", ["operation"], buckets=_SECONDS, registry=registry
        )
        self.task_seconds = Histogram(
            "regfit_task_seconds",
            "Time in a worker, by task: fit, predict, check or ingest.",
            ["task"],
            buckets=_SECONDS,
            registry=registry,
        )
        self.jobs = Gauge("regfit_jobs", "Stored jobs.", ["status"], registry=registry)
        self.waiting_calls = Gauge("regfit_waiting_calls", "Calls waiting for a worker.", registry=registry)
        self.warm_workers = Gauge("regfit_warm_workers", "Workers that can take calls.", registry=registry)
        self.busy_workers = Gauge("regfit_busy_workers", "Workers that have a call.", registry=registry)
        self.worker_restarts = Counter("regfit_worker_restarts", "Workers that were replaced.", registry=registry)
        self.reserved_memory = Gauge("regfit_reserved_memory_bytes", "Memory budget in use.", registry=registry)
        self.reserved_disk = Gauge("regfit_reserved_disk_bytes", "Disk budget in use.", registry=registry)
