"""The loader that reads any record by its offset. It needs NumPy and Numba, and no framework."""
