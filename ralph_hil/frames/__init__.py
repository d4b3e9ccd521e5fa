"""Frames: packing, stream decoding, judging and capture files."""
