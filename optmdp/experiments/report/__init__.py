"""The report on a folder of results: its statistics, figures, tables and page."""
