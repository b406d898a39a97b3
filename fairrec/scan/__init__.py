"""Find who is served differently, without being told where to look.

A `Plan` lists the subgroups that the attributes make, and tests one system over all of them.
`rulings.rank` gives the verdicts, once the bar that the whole audit shares is known.
"""
