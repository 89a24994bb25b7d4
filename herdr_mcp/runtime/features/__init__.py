"""Each feature plugs one area into the runtime, through an async context manager `start(runtime)`."""
