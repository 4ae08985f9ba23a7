"""Problems that are ridge on other features: kernels, Tikhonov's operators, and the span of the rows."""
