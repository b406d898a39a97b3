"""From files to tables, and from tables to a `Dataset`. All guessing happens here."""
