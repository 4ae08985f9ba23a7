// Uses the generated TypeScript client as a caller would. Arguments: the service's URL, its key, and a CSV file.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import createClient from "openapi-fetch";
import type { components, paths } from "./regfit.js";

// It takes all 17 digits to tell this from 0.3.
const AWKWARD = 0.1 + 0.2;

function success<T>(reply: { data?: T; error?: unknown }): T {
  assert(reply.data, JSON.stringify(reply.error));
  return reply.data;
}

const [baseUrl, key, table] = process.argv.slice(2);
const client = createClient<paths>({ baseUrl, headers: { Authorization: `Bearer ${key}` } });

// The generator types a file as a string, so the bytes go in through the serialiser.
const dataset = success(
  await client.POST("/v1/datasets", {
    params: { query: { format: "csv" } },
    headers: { "Content-Type": "application/octet-stream" },
    body: "",
    bodySerializer: () => readFileSync(table),
  }),
);
assert.equal(dataset.rows, 442);

const spec: components["schemas"]["FitSpec"] = {
  penalty: "lasso",
  data: { dataset_id: dataset.id, target: "progression" },
  lambda: AWKWARD,
};
const result = success(await client.POST("/v1/fit", { body: spec }));
assert(result.diagnostics.converged);
assert(result.held_out!.error! < result.held_out!.baseline_error!);
assert.deepEqual([result.lambda, result.spec.lambda], [AWKWARD, AWKWARD]);

let job = success(await client.POST("/v1/jobs", { body: spec }));
while (job.status === "queued" || job.status === "running") {
  job = success(await client.GET("/v1/jobs/{id}", { params: { path: { id: job.id }, query: { wait: 30 } } }));
}
assert.equal(job.status, "succeeded");
assert.deepEqual(job.result!.coefficients, result.coefficients);

// A row of zeros gives the intercept, and a lone 1 adds one coefficient: both to the last bit.
const data = { x: [Array(10).fill(0), [0, 0, 1, 0, 0, 0, 0, 0, 0, 0]] };
for (const source of [{ model: result.model }, { job_id: job.id }]) {
  const { predictions } = success(await client.POST("/v1/predict", { body: { data, ...source } }));
  assert.deepEqual(predictions, [result.intercept, result.intercept! + result.coefficients![2]]);
}

const signal = await client.POST("/v1/fit", {
  body: { penalty: "total_variation", data: { y: [AWKWARD, 2] }, lambda: 0, validation: { method: "none" } },
});
assert.deepEqual(success(signal).coefficients, [AWKWARD, 2]);

const { error } = await client.POST("/v1/fit", { body: { ...spec, lambda: -1 } });
assert.deepEqual([error?.status, error?.errors?.[0].field], [422, "lambda"]);

assert(success(await client.GET("/v1/methods")).methods.length > 0);
console.log("The TypeScript client works.");
