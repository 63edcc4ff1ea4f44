"""Patterns: functions that recognise a group of operators, and give the node that stands for it."""
