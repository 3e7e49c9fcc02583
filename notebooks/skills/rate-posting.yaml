name: rate-posting
description: Rate how well a job posting suits a freelance data analyst.
prompt: |
  I am a freelance data analyst who works remotely, in SQL and Python.
  Rate from 1 to 5 how well this posting suits me, and say why in one sentence.

  {{posting}}
output_schema:
  score: {type: int, min: 1, max: 5}
  reason: {type: string}
  apply: {type: bool}
