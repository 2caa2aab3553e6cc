"""scikit-learn estimators. Each describes a model and picks an engine."""
