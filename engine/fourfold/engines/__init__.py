"""The only step that touches rows: the plan of a scan, and the engines that run it."""
