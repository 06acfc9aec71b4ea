"""Documents that are ZIP files of XML parts: Word, PowerPoint, Excel, OpenDocument and EPUB."""
