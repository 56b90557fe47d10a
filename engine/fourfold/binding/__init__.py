"""What a log's columns mean: types, keys, labels, thresholds, weights and the SQL subset."""
