"""Rules that the client and the library must share. The library's wheel ships this folder too, as `flawscope.common`.

So it imports only the standard library.
"""
