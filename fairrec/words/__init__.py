"""Checks in English. They are worded last, from whatever disclosure has let through.

A sentence must not mislead someone who reads nothing else.
"""
