# Each store was written by the release that names it, which mapped the rows a and b through `rate`, approved them,
# mapped them again, and then mapped that frame through `mail` four times: whole, without the run's columns, through a
# CSV and with a key. The column `via` says which. The replies were written as examples.
modules: [actions]
pipelines:
  - name: rate
    steps:
      - {name: rate, type: ai, prompt: "Rate {{id}}", save_as: rating}
      - {name: review, type: approval}
  - name: mail
    steps:
      - {name: draft, type: ai, prompt: "Answer {{id}}"}
      - {name: send, type: deterministic, action: send}
