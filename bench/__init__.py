"""Measures the module beside its peers, on the harness's real control plane."""
