"""Driving the coding agents in Herdr. `service` puts the parts together, and `kinds` describes each agent."""
