"""Okabe and Ito's colours, which colour-blind readers can tell apart."""

BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
VERMILION = "#D55E00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
YELLOW = "#F0E442"
BLACK = "#222222"
GREY = "#8A8A8A"
PALE = "#D4D4D4"

SERIES = [BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, GREY]
