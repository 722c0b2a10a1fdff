"""The metrics of validation rows, which `evalMetric` names."""
