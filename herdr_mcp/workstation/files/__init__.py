"""Reading, searching and changing the files in served roots."""
