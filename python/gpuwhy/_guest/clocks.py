"""Each thing that may be a step has a clock, whose name says in words what it counts."""

MARKED = "a marked step"
OPTIMIZER = "a step of optimizer"
MOST_RESULTS = 200
