"""Hosts the edge on aiohttp and SQLite; the fallback relay."""
