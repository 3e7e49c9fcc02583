name: first-try
prompt: |
  Which team should answer this message?
  Message: {{text}}
output_schema:
  team: {type: string, enum: [billing, delivery, product]}
