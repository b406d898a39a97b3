"""What can be measured of a system's lists and scores. `fairrec.registry` lists the metrics."""
