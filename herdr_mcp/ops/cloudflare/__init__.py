"""Deploying the edge to Cloudflare over its REST API."""
