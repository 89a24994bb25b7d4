"""What every part agrees on: catalogs, results, scopes, frames and delivery. Standard library only."""
