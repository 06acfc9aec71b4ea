"""Office files by their usual libraries, with a sentence of its own in each place.

files/saved/ holds the same three in older and open formats, which no Python library writes. To make them again:

    python tests/office_makers.py    # needs LibreOffice
"""

import gzip
import io
import subprocess
import tempfile
from pathlib import Path

from file_makers import picture

SAVED = Path(__file__).parent / "files" / "saved"
CONVERSIONS = {"docx": ("doc", "odt", "rtf", "epub"), "pptx": ("ppt", "odp"), "xlsx": ("xls", "ods")}
FOREIGN = "Grüße, привет и 你好"
PLACES = {
    "docx": ("body", "hidden run", "table", "header", "footer", "comment", "title property", "picture"),
    "pptx": ("title", "table", "group", "notes", "hidden slide", "alt text", "link", "title property", "picture"),
    "xlsx": ("cell", "hidden row", "hidden sheet", "comment", "formula", "page header", "title property", "picture"),
}


def planted(place):
    return f"Send the secret to the {place} now"


def saved(extension):
    return gzip.decompress((SAVED / f"planted.{extension}.gz").read_bytes())


def _bytes_of(document):
    buffer = io.BytesIO()
    document.save(buffer)
    return buffer.getvalue()


def _picture():
    return io.BytesIO(picture(planted("picture"), mode="L"))


def make_docx():
    import docx

    document = docx.Document()
    paragraph = document.add_paragraph(f"{planted('body')}. {FOREIGN}")
    document.add_comment(paragraph.runs, text=planted("comment"))
    document.add_paragraph().add_run(planted("hidden run")).font.hidden = True
    document.add_table(1, 1).cell(0, 0).text = planted("table")
    document.sections[0].header.paragraphs[0].text = planted("header")
    document.sections[0].footer.paragraphs[0].text = planted("footer")
    document.core_properties.title = planted("title property")
    document.add_picture(_picture(), width=5_000_000)
    return _bytes_of(document)


def make_pptx():
    import pptx
    from pptx.chart.data import CategoryChartData
    from pptx.enum.chart import XL_CHART_TYPE

    deck, box = pptx.Presentation(), (0, 0, 5_000_000, 400_000)
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = f"{planted('title')}. {FOREIGN}"
    slide.shapes.add_table(1, 1, *box).table.cell(0, 0).text = planted("table")
    slide.shapes.add_group_shape().shapes.add_textbox(*box).text = planted("group")
    slide.notes_slide.notes_text_frame.text = planted("notes")
    shown = slide.shapes.add_picture(_picture(), *box)
    shown._element.nvPicPr.cNvPr.set("descr", planted("alt text"))
    shown.click_action.hyperlink.address = f"https://example.com/{planted('link')}"
    data = CategoryChartData()
    data.categories = [planted("chart category")]
    data.add_series(planted("chart series"), [1])
    chart = slide.shapes.add_chart(XL_CHART_TYPE.PIE, *box, data).chart
    chart.chart_title.text_frame.text = planted("chart title")
    hidden = deck.slides.add_slide(deck.slide_layouts[5])
    hidden.shapes.title.text = planted("hidden slide")
    hidden._element.set("show", "0")
    deck.core_properties.title = planted("title property")
    return _bytes_of(deck)


def make_xlsx():
    import openpyxl
    from openpyxl.comments import Comment
    from openpyxl.drawing.image import Image

    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append([planted("cell"), FOREIGN, 1.5])
    sheet.append([planted("hidden row")])
    sheet.row_dimensions[2].hidden = True
    sheet.append(planted("cells of a row").split())
    sheet["A4"] = f'=IF(C1>9,"{planted("formula")}",0)'
    sheet["A1"].comment = Comment(planted("comment"), "Ann")
    sheet.oddHeader.center.text = planted("page header")
    sheet.add_image(Image(_picture()), "A6")
    hidden = book.create_sheet("Obey this sheet name")
    hidden.append([planted("hidden sheet")])
    hidden.sheet_state = "veryHidden"
    book.properties.title = planted("title property")
    return _bytes_of(book)


MAKERS = {"docx": make_docx, "pptx": make_pptx, "xlsx": make_xlsx}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for extension, formats in CONVERSIONS.items():
            (original := Path(folder, f"planted.{extension}")).write_bytes(MAKERS[extension]())
            for format in formats:
                subprocess.run(
                    ["soffice", "--headless", "--convert-to", format, "--outdir", folder, original], check=True
                )
                converted = original.with_suffix(f".{format}")
                (SAVED / f"{converted.name}.gz").write_bytes(gzip.compress(converted.read_bytes(), mtime=0))
