"""What a running line is told: records, metrics and drift."""
