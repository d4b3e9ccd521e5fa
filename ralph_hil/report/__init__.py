"""What a run leaves to read: the run log, JUnit and the HTML page."""
