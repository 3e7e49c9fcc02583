# The store was written in format 4, and its replies were written as examples. Each row is {id: NAME, email: NAME@example.com}.
# mail: Finch was sent, Wren waits, and Egret was sent and erased. order: Stork has two items.
# rate, deferred: Plover was the probe. Quail and Lark were queued in batch.json, and Lark was then skipped and erased.
modules: [fourth]
pipelines:
  - name: mail
    steps:
      - {name: draft, type: ai, prompt: "Answer {{id}}"}
      - {name: review, type: approval}
      - {name: send, type: deterministic, action: send, once: "{{email}}"}
  - name: rate
    steps:
      - {name: rate, type: ai, prompt: "Rate {{id}}"}
  - name: order
    steps:
      - {name: notes, type: each, over: notes, pipeline: rate}
