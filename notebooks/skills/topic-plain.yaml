name: topic-plain
description: Label a message, with no guidance.
prompt: |
  Is this message about billing, delivery or the product? Say whether you are sure.

  {{text}}
output_schema:
  topic: {type: string, enum: [billing, delivery, product]}
  sure: {type: bool}
