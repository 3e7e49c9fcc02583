"""The sizes past which input is refused. docs/pipelines.md lists them for users."""

MIB = 1024 * 1024

YAML_BYTES = 2 * MIB
JSON_BYTES = 64 * MIB
CASES_BYTES = 256 * MIB
TABLE_BYTES = 1024 * MIB
HTTP_BODY_BYTES = 1 * MIB
NESTING = 100
ITEMS = 10_000  # Of one `each` step.
YAML_NODES = 200_000
TEMPLATE_CHARS = 8 * MIB
TEMPLATE_STEPS = 2_000_000
CONDITION_CHARS = 2_000

# docs/documents.md lists these. A file grows by a third on its way to a model.
PDF_BYTES = 20 * MIB
PDF_PAGES = 600
IMAGE_BYTES = 50 * MIB
IMAGE_PIXELS = 80_000_000
TEXT_FILE_BYTES = 4 * MIB
REQUEST_FILE_BYTES = 22 * MIB
