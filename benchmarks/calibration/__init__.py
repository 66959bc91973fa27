"""Kernels with the schedules of the vendor's device-measured case studies, and their timings."""
