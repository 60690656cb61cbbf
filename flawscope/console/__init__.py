"""The console: a web server in a process of its own, beside `flawscope serve`. Start at `app.py`."""
