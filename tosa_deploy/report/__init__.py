"""Renders results as text, JSON, JUnit, SARIF and HTML."""
