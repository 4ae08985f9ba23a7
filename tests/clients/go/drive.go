// Uses the generated Go client as a caller would. Arguments: the service's URL, its key, and a CSV file.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"slices"

	"drive/regfit"
)

// It takes all 17 digits to tell this from 0.3.
const awkward = 0.30000000000000004

func success[T any](value T, _ *http.Response, err error) T {
	expect(err == nil, err)
	return value
}

func expect(holds bool, evidence any) {
	if !holds {
		log.Panicf("%+v", evidence)
	}
}

func main() {
	configuration := regfit.NewConfiguration()
	configuration.Servers = regfit.ServerConfigurations{{URL: os.Args[1]}}
	client := regfit.NewAPIClient(configuration)
	ctx := context.WithValue(context.Background(), regfit.ContextAccessToken, os.Args[2])

	file, err := os.Open(os.Args[3])
	expect(err == nil, err)
	dataset := success(client.DatasetsAPI.UploadDataset(ctx).Body(file).Format(regfit.DATASETFORMAT_CSV).Execute())
	expect(dataset.Rows == 442, dataset)

	table := regfit.Data{DatasetId: &dataset.Id, Target: regfit.PtrString("progression")}
	spec := regfit.NewFitSpec(regfit.PENALTYNAME_LASSO, table)
	spec.SetLambda(awkward)
	result := success(client.FitsAPI.Fit(ctx).FitSpec(*spec).Execute())
	expect(result.Diagnostics.Converged, result.Diagnostics)
	expect(*result.HeldOut.Error < *result.HeldOut.BaselineError, result.HeldOut)
	expect(*result.Lambda == awkward && *result.Spec.Lambda == awkward, *result.Lambda)

	job := success(client.JobsAPI.SubmitJob(ctx).FitSpec(*spec).Execute())
	for job.Status == regfit.JOBSTATUS_QUEUED || job.Status == regfit.JOBSTATUS_RUNNING {
		job = success(client.JobsAPI.GetJob(ctx, job.Id).Wait(30).Execute())
	}
	expect(job.Status == regfit.JOBSTATUS_SUCCEEDED, job)
	expect(slices.Equal(job.Result.Coefficients, result.Coefficients), job.Result.Coefficients)

	// A row of zeros gives the intercept, and a lone 1 adds one coefficient: both to the last bit.
	rows := regfit.Data{X: [][]float64{make([]float64, 10), {0, 0, 1, 0, 0, 0, 0, 0, 0, 0}}}
	expected := []float64{*result.Intercept, *result.Intercept + result.Coefficients[2]}
	for _, request := range []regfit.PredictRequest{{Data: rows, Model: result.Model}, {Data: rows, JobId: &job.Id}} {
		prediction := success(client.FitsAPI.Predict(ctx).PredictRequest(request).Execute())
		expect(slices.Equal(prediction.Predictions, expected), prediction)
	}

	signal := regfit.NewFitSpec(regfit.PENALTYNAME_TOTAL_VARIATION, regfit.Data{Y: []float64{awkward, 2}})
	signal.SetLambda(0)
	signal.SetValidation(regfit.ValidationOptions{Method: regfit.VALIDATIONMETHOD_NONE.Ptr()})
	unchanged := success(client.FitsAPI.Fit(ctx).FitSpec(*signal).Execute())
	expect(slices.Equal(unchanged.Coefficients, []float64{awkward, 2}), unchanged.Coefficients)

	spec.SetLambda(-1)
	_, _, err = client.FitsAPI.Fit(ctx).FitSpec(*spec).Execute()
	var refusal *regfit.GenericOpenAPIError
	expect(errors.As(err, &refusal), err)
	problem := refusal.Model().(regfit.Problem)
	expect(problem.Status == 422 && problem.Errors[0].Field == "lambda", problem)

	methods := success(client.FitsAPI.ListMethods(ctx).Execute())
	expect(len(methods.Methods) == len(regfit.AllowedPenaltyNameEnumValues), methods)
	fmt.Println("The Go client works.")
}
