"""What users do, for the CLI, the API and the pages alike."""
