"""DSPy's side of benchmarks/improve_beside_dspy.py. It reads its job as JSON, and prints the held-out score last."""

import json
import os
import sys

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or it would fetch prices from the internet.

import dspy

job = json.load(sys.stdin)
dspy.configure_cache(enable_disk_cache=False, enable_memory_cache=False)
model = dspy.LM(
    "anthropic/claude-sonnet-5-5",
    api_base=f"{job['url']}/v1",
    api_key="key-for-loopback-only",
    max_tokens=500,
    num_retries=0,
    cache=False,
)
dspy.configure(lm=model)


def metric(gold, pred, trace=None, pred_name=None, pred_trace=None):
    return dspy.Prediction(score=float(pred.topic == gold.label), feedback=f"The right answer is {gold.label}.")


teaching, ranking, held_out = (
    [dspy.Example(**row).with_inputs("text") for row in job[part]] for part in ("teaching", "ranking", "held_out")
)
search = dspy.GEPA(
    metric,
    max_metric_calls=job["calls"],
    reflection_lm=model,
    reflection_minibatch_size=job["rows_a_lesson"],
    seed=job["seed"],
    num_threads=1,
)
program = dspy.Predict(dspy.Signature("text -> topic", "Sort this message."))
best = search.compile(program, trainset=teaching, valset=ranking)
print(sum(best(text=row.text).topic == row.label for row in held_out) / len(held_out))
