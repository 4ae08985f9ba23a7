"""The matrix of features, behind one interface."""
