"""The report's sections. Each turns results into blocks."""
