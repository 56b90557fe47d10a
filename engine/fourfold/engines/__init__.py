"""The only step that touches rows: the plan of a scan, and the engines that run it.

`plan` says what to compute on each row, and `scan` runs that on an engine and returns a tally. `base` defines an
engine, and `registry` lists them. The calculations that need rows and not only counts are `exact_ranking`,
`label_join`, `pair_join`, `unit_rows` and `unique`. `from_counts` reads a table of counts in place of a log.
"""
