"""The job file and its run."""
