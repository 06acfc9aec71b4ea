"""What the service says of itself: heartbeats, status, metrics and drift."""
