"""The questions that an audit asks about groups. Each module is one topic.

`topic` has the contract, and `fairrec.registry` lists the modules.
"""
