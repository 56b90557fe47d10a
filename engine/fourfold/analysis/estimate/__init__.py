"""`estimate`: the metrics that labels will show, from a calibration of the scores on rows that have them already."""

# Said wherever an estimate is shown.
BLIND_SPOTS = (
    "An estimate takes a score to mean what it meant in the labelled rows. It cannot see concept drift, or a shift in "
    "the share of positives."
)
