"""Documents in OLE compound files: DOC, PPT, XLS and Outlook MSG."""
