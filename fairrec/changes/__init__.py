"""Comparisons of the topic `change`: a system with the baseline, and a period with the others."""
