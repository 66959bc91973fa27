"""Device kernels, one folder per operator."""
