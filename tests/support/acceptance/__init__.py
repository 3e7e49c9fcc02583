"""Black-box cases for the command line. Each writes a small project and judges what the command prints."""
