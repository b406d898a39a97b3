"""What lies on disk, and the operator's settings."""
