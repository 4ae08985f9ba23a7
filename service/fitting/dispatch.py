"""Which family of methods a request belongs to."""

from importlib import import_module

from service.datasets.storage import holds_tasks
from service.fitting.families.linear import Linear
from service.schemas.fit import FitSpec
from service.work.context import Context
from solvers.methods.table import METHODS

# Fields that change the kind of fit, whatever the penalty. The first that is set decides.
_FAMILY_OF_FIELD = {
    "parquet_folder": "folders",
    "network": "training",
    "training": "training",
    "y_matrix": "tasks",
    "targets": "tasks",
    "task_ids": "tasks",
    "task_column": "tasks",
    "kernel": "kernels",
}


def family_for(spec: FitSpec, context: Context) -> Linear:
    given = spec.model_fields_set | spec.data.model_fields_set
    stored_arrays = spec.data.dataset_id if spec.data.model_fields_set == {"dataset_id"} else None
    if stored_arrays is not None and holds_tasks(stored_arrays, "data.dataset_id", context):
        given.add("y_matrix")
    name = next((name for field, name in _FAMILY_OF_FIELD.items() if field in given), METHODS[spec.penalty].family)
    family: Linear = import_module(f"service.fitting.families.{name}").FAMILY(spec, context)
    return family
