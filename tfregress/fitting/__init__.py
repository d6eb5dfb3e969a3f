"""From a specification and rows to a model. The estimators and the commands both call this."""
