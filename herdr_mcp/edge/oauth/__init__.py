"""The OAuth 2.1 authorization server. Every client is public, and every grant needs the owner."""
