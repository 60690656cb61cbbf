"""Each screen's addresses. They read a form, call the library, and fill a template."""
