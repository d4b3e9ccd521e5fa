"""Capture files in the forms that terminals, dump tools and logic analysers save."""
