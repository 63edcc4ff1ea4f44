"""Regression suites, board pools and device conformance."""
