"""prd.json in its dialects, and the checks that its criteria bind to."""
