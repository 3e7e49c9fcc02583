name: team
prompt: |
  Which team should answer this message?
  {{#examples}}
  Example: {{text}} => {{team}}
  {{/examples}}
  Message: {{text}}
output_schema:
  team: {type: string, enum: [billing, delivery, product]}
examples: {file: examples.jsonl, nearest: 3, by: text}
