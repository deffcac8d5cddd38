"""Addresses for the machines around forge: probes, Prometheus, crawlers and webhooks."""
