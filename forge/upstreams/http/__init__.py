"""Outgoing HTTP. Every request that forge makes goes through `client.open_http`."""
