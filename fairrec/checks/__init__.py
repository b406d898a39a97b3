"""Comparisons, the one judge that rules on them, and the checks that result.

Whatever compares anything emits a `Family` of `Comparison`s: the attribute, the scan, versions and
trends alike. The `Judge` turns each comparison into a `Check`. All of these hold data and no
sentences, so that disclosure can work on them before `fairrec.words` puts them into English.
"""
