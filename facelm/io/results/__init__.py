"""Result records in their three formats."""
