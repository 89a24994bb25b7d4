"""The tools, one area a module. Each is declared whole, as a subclass of `runtime.tool.Tool`.

A module whose tools share state offers it from an async context manager `start(runtime)`, which
`runtime.server` enters.
"""
