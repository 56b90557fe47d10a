"""`estimate`: the metrics that labels will show, from a calibration of the scores on rows that have them already."""
