"""Several related fits at once. The coefficients are tasks × features, and the penalty ties their rows together."""
