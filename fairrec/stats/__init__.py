"""Statistics on plain arrays. Nothing in this package knows what a recommender is.

A *unit* is whatever is sampled independently, such as a person. All rows of one unit stay together
in every resample and every permutation.

| Module | Answers |
| --- | --- |
| `intervals`, `distances`, `ratios` | How far off can one estimate be? |
| `differences`, `sizes` | How do two estimates differ? |
| `regression` | What is left of a gap at equal values of other columns? |
| `groups`, `permutation`, `contrasts` | Which of many groups differ by more than chance? |
| `strata` | Does one group's difference only repeat another's? |
| `shifts` | Where does a series change its level? |
| `multiplicity` | How large must a statistic be, among so many? |
"""
