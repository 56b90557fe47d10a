"""A table of counts in a log's place. The engine fetches its rows, and Polars checks them and makes them a tally."""
