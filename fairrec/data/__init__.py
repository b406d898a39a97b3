"""The data model: a `Dataset` from typed DataFrames, its groups and its splits.

Nothing here opens a file or parses text. `fairrec.reading` does, and then calls `build_dataset`.
"""
