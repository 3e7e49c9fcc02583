name: rate
prompt: "Rate {{id}}"
output_schema: {score: {type: int}}
