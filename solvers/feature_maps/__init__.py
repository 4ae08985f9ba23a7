"""Problems that are ridge on other features: kernels, and Tikhonov's operators."""
