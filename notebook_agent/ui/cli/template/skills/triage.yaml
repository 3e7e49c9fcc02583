name: triage
description: Rate a ticket and draft a reply.
prompt: |
  Rate this ticket's urgency from 1 to 5, and draft a short reply:

  {{text}}
output_schema:
  urgency: {type: int, min: 1, max: 5}
  reply: {type: string}
