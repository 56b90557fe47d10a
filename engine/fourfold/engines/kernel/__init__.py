"""The default engine's fast path. The Polars engine is its plain twin, and the tests hold them equal.

Counting starts in `counting`, and exact ranking in `ranking`. A batch of rows takes these steps:

    readers, chunks, pages.pyx       Parquet pages become codes, from a dictionary that lasts the whole scan
    grouping, steps, row_loops.pyx   the codes are packed into one integer, which gives the row's group
    accumulator, row_loops.pyx       the row is added to its group's sums
    ranking, rank_loops.pyx          or its score is put with its group's, to be sorted and merged

`estimate` uses `score_packs`, to read a store, and estimate_loops.pyx.

The .pyx files are loops that run without the GIL. What is counted, and how a column is read, is decided in Python.
"""
