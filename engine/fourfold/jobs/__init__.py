"""Jobs: the job file, `init` which writes one, and `run` which runs one."""
