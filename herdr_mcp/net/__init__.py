"""Proxy resolution, TLS trust, the device key, signed requests and guarded outbound HTTP."""
