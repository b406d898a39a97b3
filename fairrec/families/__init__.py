"""From a topic and some groups to a `Family` of comparisons.

An attribute is a small family of groups, and a scan a large one. `groups` has what the two share.
"""
