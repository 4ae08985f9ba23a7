"""Uses the generated Python client as a caller would. Arguments: the service's URL, its key, and a CSV file."""

import sys
from pathlib import Path

from regfit_client import AuthenticatedClient
from regfit_client.api.datasets import upload_dataset
from regfit_client.api.fits import fit, list_methods, predict
from regfit_client.api.jobs import get_job, submit_job
from regfit_client.models import (
    Data,
    DatasetFormat,
    FitSpec,
    JobStatus,
    PenaltyName,
    PredictRequest,
    Problem,
    ValidationMethod,
    ValidationOptions,
)
from regfit_client.types import File

# It takes all 17 digits to tell this from 0.3.
AWKWARD = 0.1 + 0.2

url, key, table = sys.argv[1:]
client = AuthenticatedClient(url, key)

with Path(table).open("rb") as file:
    dataset = upload_dataset.sync(client=client, body=File(file), format_=DatasetFormat.CSV)
assert dataset.rows == 442, dataset

spec = FitSpec(PenaltyName.LASSO, Data(dataset_id=dataset.id, target="progression"), lambda_=AWKWARD)
result = fit.sync(client=client, body=spec)
assert result.diagnostics.converged
assert result.held_out.error < result.held_out.baseline_error
assert result.lambda_ == result.spec.lambda_ == AWKWARD

job = submit_job.sync(client=client, body=spec)
while job.status in (JobStatus.QUEUED, JobStatus.RUNNING):
    job = get_job.sync(job.id, client=client, wait=30)
assert job.status == JobStatus.SUCCEEDED, job
assert job.result.coefficients == result.coefficients

# A row of zeros gives the intercept, and a lone 1 adds one coefficient: both to the last bit.
rows = Data(x=[[0] * 10, [0, 0, 1, 0, 0, 0, 0, 0, 0, 0]])
for request in (PredictRequest(rows, model=result.model), PredictRequest(rows, job_id=job.id)):
    prediction = predict.sync(client=client, body=request)
    assert prediction.predictions == [result.intercept, result.intercept + result.coefficients[2]], prediction

signal = FitSpec(PenaltyName.TOTAL_VARIATION, Data(y=[AWKWARD, 2]), lambda_=0)
signal.validation = ValidationOptions(method=ValidationMethod.NONE)
assert fit.sync(client=client, body=signal).coefficients == [AWKWARD, 2]

spec.lambda_ = -1
problem = fit.sync(client=client, body=spec)
assert isinstance(problem, Problem)
assert (problem.status, problem.errors[0].field) == (422, "lambda")

assert len(list_methods.sync(client=client).methods) == len(PenaltyName)
print("The Python client works.")
