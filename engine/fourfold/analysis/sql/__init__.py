"""`sql`: a standalone query for another system to run."""
