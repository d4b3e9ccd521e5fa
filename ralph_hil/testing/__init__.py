"""What the fixtures of the pytest plugin hand to a test."""
