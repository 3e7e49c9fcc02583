"""DSPy's side of benchmarks/improve.py. It reads its job as JSON, and prints the held-out score last."""

import json
import os
import sys

os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Or it would fetch prices from the internet.

import dspy

job = json.load(sys.stdin)
model = dspy.LM(
    "anthropic/claude-sonnet-5-5", max_tokens=500, api_base=f"{job['url']}/v1", api_key="key-for-loopback-only"
)
dspy.configure_cache(enable_disk_cache=False)  # It still reuses replies from memory, as we do from the store.
dspy.configure(lm=model, adapter=dspy.ChatAdapter())


def metric(gold, pred, trace=None, pred_name=None, pred_trace=None):
    return dspy.Prediction(score=float(pred.topic == gold.label), feedback=f"The right answer is {gold.label}.")


held, others = ([dspy.Example(**row).with_inputs("text") for row in job[part]] for part in ("held", "others"))
search = dspy.GEPA(metric, max_metric_calls=job["calls"], reflection_lm=model, seed=job["seed"], num_threads=4)
program = dspy.Predict(dspy.Signature("text -> topic", "Sort this message."))
best = search.compile(program, trainset=others[::2], valset=others[1::2])
print(f"{sum(best(text=row.text).topic == row.label for row in held) / len(held):.3f}")
