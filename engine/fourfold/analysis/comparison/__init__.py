"""What `compare`, `explain`, `find`, `disparity` and gates share: arms or groups, their counts and their estimates."""
