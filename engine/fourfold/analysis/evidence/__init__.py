"""From intervals to p-values and verdicts, for comparisons and gates alike."""
