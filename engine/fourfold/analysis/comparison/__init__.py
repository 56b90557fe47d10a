"""What `compare`, `explain`, `find` and gates share: the arms of a comparison, their counts and their estimates."""
