"""Fitted steps, their file, and the reranker that applies them in production.

The audit makes an uploaded system's lists with the same rules. Nothing here imports numba.
"""
