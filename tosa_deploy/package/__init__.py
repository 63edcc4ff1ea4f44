"""Deployable bundles, C export and Vela."""
