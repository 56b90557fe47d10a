"""`ff.plot`: a result as an Altair chart that stands alone, drawn with the report's designs.

`result.py` reads what a table is from its columns, and `kinds.py` chooses how to draw it. Each way of drawing gives a
`Figure` of panels, which `figure.py` lays out. All but `result.py` and `options.py` need the extra `report`.
"""
