"""MDPs from tables, files and Gymnasium."""
