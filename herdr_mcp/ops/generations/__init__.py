"""Installed copies of the program, side by side, and moving between them."""
