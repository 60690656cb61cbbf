"""The station: a camera, one handshake, and adapters that carry it to a PLC. Start at `handshake.py`."""
