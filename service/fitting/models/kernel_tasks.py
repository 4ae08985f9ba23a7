"""For each task, a sum of a kernel's values at landmarks."""

from service.fitting.models.kernel import StoredKernel
from service.fitting.models.tasks import StoredTasks


class StoredKernelTasks(StoredKernel, StoredTasks):
    pass


KIND = StoredKernelTasks
