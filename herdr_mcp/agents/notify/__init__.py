"""Results that outlive the call: webhooks and MCP Events, through one durable outbox."""
