"""Text and static HTML for what a person sees."""
