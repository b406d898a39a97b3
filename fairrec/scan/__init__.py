"""Find who is served differently, without being told where to look.

`conditions` and `subgroups` make the groups, `search` picks the few that describe the data best,
and `plan` compares those and every single group on each topic.
"""
