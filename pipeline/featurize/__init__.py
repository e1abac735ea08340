"""The feature contract, discovery, cross-fitting, the leak audit, and kernels for feature files to use."""
