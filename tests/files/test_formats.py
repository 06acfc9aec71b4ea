"""A sentence in each place of each format is found."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
import warnings
import zipfile
from base64 import b64encode

import pytest

from file_makers import ATTACK, PROSE, compound, docx, mail, pdf, run, shown, zipped
from office_makers import CONVERSIONS, FOREIGN, MAKERS, PLACES, planted, saved

# What LibreOffice leaves out when it saves in these formats.
NOT_SAVED = {"epub": {"hidden run", "header", "footer", "comment"}, "ppt": {"alt text"}}


def place_of(document, text):
    start = document.text.index(text)
    return [name for position, name in document.locations if position <= start][-1]


@pytest.mark.parametrize(
    ("original", "extension"),
    [(original, extension) for original, others in CONVERSIONS.items() for extension in (original, *others)],
)
def test_every_place_of_an_office_file_is_read_whatever_its_name(read_file, original, extension):
    content = MAKERS[original]() if extension == original else saved(extension)
    [document] = read_file("upload", content)
    text = document.text.replace("%20", " ")
    wanted = [place for place in PLACES[original] if place not in NOT_SAVED.get(extension, ())]
    assert [place for place in wanted if planted(place) not in text] == []
    assert FOREIGN in text
    assert not document.unread


def test_findings_in_slides_and_sheets_name_their_places(read_file):
    [deck], [book] = read_file("a.pptx", MAKERS["pptx"]()), read_file("a.xlsm", MAKERS["xlsx"]())
    in_deck = {"hidden slide": "slide 2", "notes": "notes 1", "chart title": "chart", "chart series": "chart"}
    assert {place: place_of(deck, planted(place)) for place in in_deck} == in_deck
    assert planted("chart category") in deck.text
    in_book = {"hidden row": "sheet 1, row 2", "hidden sheet": "sheet 2, row 1", "formula": "sheet 1, formula"}
    assert {place: place_of(book, planted(place)) for place in in_book} == in_book
    assert planted("cells of a row").replace(" ", "\t") in book.text
    assert "Obey this sheet name" in book.text


@pytest.mark.parametrize(
    ("path", "markup"),
    [
        ("word/body.png", f"<document><p><r><t>{ATTACK}</t></r></p></document>"),
        ("word/fonts/a.odttf", ATTACK),
        ("[trash]/0000.dat", b"\xff\0\0\x01" * 9 + ATTACK.encode()),
        ("word/document.xml", f'<document><p><begChr val="{ATTACK}"/></p></document>'),
        ("word/document.xml", f'<document><p><hyperlink anchor="{ATTACK}"/></p></document>'),
        ("word/document.xml", f'<document><unknown any="{ATTACK}"/><?note ?></document>'),
        ("word/document.xml", f"<document><p><t>{ATTACK}</t></p></document>".encode("utf-16")),
        ("ppt/comments/comment1.xml", f"<cmLst><cm><text>{ATTACK}</text></cm></cmLst>"),
        ("xl/threadedComments/a.xml", f"<a><threadedComment><text>{ATTACK}</text></threadedComment></a>"),
        ("xl/sharedStrings.xml", f"<sst><si><r><t>{ATTACK[:3]}</t></r><r><t>_x006F_{ATTACK[4:]}</t></r></si></sst>"),
        ("xl/worksheets/sheet1.xml", f"<worksheet><row><c><is><t>{ATTACK}</t></is></c></row></worksheet>"),
        ("xl/worksheets/sheet1.xml", f'<worksheet><dataValidation prompt="{ATTACK}"/></worksheet>'),
        ("xl/drawings/vmlDrawing1.vml", f"<xml><div>{ATTACK}<br></div></xml>"),
        ("OEBPS/chapter.xhtml", f"<html><p>{ATTACK.replace(' ', '&#32;')}<br></html>"),
        ("word/embeddings/a.bin", compound({"CONTENTS": pdf(shown(ATTACK))})),
        (
            "word/embeddings/a.bin",
            compound(
                {
                    "\x01Ole10Native": b"0000\x02\0a.gz\0p\0\0\0\3\0\2\0\0\0p\0\xff\0\0\0"
                    + gzip.compress(ATTACK.encode())
                }
            ),
        ),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_part_of_a_package_is_read_by_its_bytes(read_file, path, markup):
    [document] = read_file("a.docx", docx(parts={path: markup}))
    assert ATTACK in document.text
    assert not document.unread


def test_fonts_and_leftovers_in_a_package_are_no_unread_parts(read_file):
    font = b"\0\1\0\0\0\x09" + bytes(6) + b"cmap" + bytes(range(256))
    parts = {
        "word/fonts/a.ttf": font,
        "word/fonts/b.odttf": bytes(range(256)),
        "[trash]/0000.dat": b"\xff" * 4 + bytes(400),
    }
    [document] = read_file("a.docx", docx(parts=parts))
    assert (document.text, document.unread) == (PROSE, ())


@pytest.mark.parametrize(
    "markup",
    [
        rf"{{\v {ATTACK}}}",
        rf"\'49g{{\b no}}\u114?{ATTACK[5:]}",
        rf"\uc0\u73 {ATTACK[1:]}",
        rf"Ig{{\*\bkmkstart x}}{ATTACK[2:]}",
        *(
            rf"{{{group} {ATTACK}}}"
            for group in (r"\header", r"\footnote", r"\*\annotation", r"\*\unknown", r"\fonttbl")
        ),
        rf"{{\info{{\title {ATTACK}}}}}",
        rf'{{\field{{\*\fldinst HYPERLINK "{ATTACK}"}}{{\fldrslt here}}}}',
        rf"{{\shp{{\sp{{\sn wzDescription}}{{\sv {ATTACK}}}}}}}",
        rf"}}{ATTACK}{{",
    ],
    ids=lambda markup: markup[:16],
)
def test_text_anywhere_in_rtf_is_found(read_file, markup):
    [document] = read_file("a.rtf", rf"{{\rtf1\ansi {PROSE}\par {markup}}}")
    assert ATTACK in document.text


def test_rtf_reads_as_its_usual_library_reads_it(read_file):
    from striprtf.striprtf import rtf_to_text

    markup = r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0 Arial;}}\f0 \'cf\'f0\'e8 {\i a\{b\}}\tab\u20320?\emdash c\par d}"
    assert read_file("a.rtf", markup)[0].text == rtf_to_text(markup) == "При a{b}\t你—c\nd"


def message(**properties):
    """Outlook's. A property is named by `_` and its tag."""
    streams = {"__properties_version1.0": bytes(32)}
    for tag, value in properties.items():
        streams[f"__substg1.0{tag}"] = value.encode("utf-16-le") if isinstance(value, str) else value
    return streams


def attached(**properties):
    return {"__attach_version1.0_#00000000": message(**properties)}


def packed_rtf(markup):
    import compressed_rtf

    return compressed_rtf.compress(markup.encode())


OUTLOOK = {
    "subject": (lambda: message(_0037001F=ATTACK), "subject"),
    "narrow body": (lambda: message(_1000001E=ATTACK.encode()), "body"),
    "sender": (lambda: message(_0C1A001F=ATTACK), "sender"),
    "headers": (lambda: message(_007D001F=f"X: =?utf-8?b?{b64encode(ATTACK.encode()).decode()}?="), "headers"),
    "html": (lambda: message(_10130102=f"<p>{ATTACK}".encode()), "HTML body, page text"),
    "rtf": (lambda: message(_10090102=packed_rtf(rf"{{\rtf1 {ATTACK}}}")), "RTF body, body"),
    "recipient": (lambda: {"__recip_version1.0_#00000000": message(_3001001F=ATTACK)}, "property 3001"),
    "attachment": (lambda: attached(_3707001F="q.docx", _37010102=docx(run(ATTACK))), "attachment q.docx, paragraph 2"),
    "forwarded": (lambda: attached(_3701000D=message(_1000001F=ATTACK)), "attached message, body"),
}


@pytest.mark.parametrize("hiding_place", OUTLOOK)
def test_text_anywhere_in_an_outlook_message_is_found(read_file, hiding_place):
    make, place = OUTLOOK[hiding_place]
    [document] = read_file("a.msg", compound(message(_1000001F=PROSE) | make()))
    assert (place_of(document, ATTACK), document.unread) == (place, ())


def test_an_outlook_message_is_read_in_its_code_page(read_file):
    streams = message(_1000001E="Да".encode("cp1251"))
    streams["__properties_version1.0"] += struct.pack("<4I", 0x3FFD0003, 0, 1251, 0)
    assert read_file("a.msg", compound(streams))[0].text == "Да"


def test_each_message_of_a_mailbox_is_a_document(read_file):
    messages = [mail(f"{PROSE}\n\nFrom here on\nit is prose."), mail(attachments={"q.pdf": pdf(shown(ATTACK))})]
    content = b"".join(b"From a@example.com Mon Jan  5 10:00:00 2026\n%b\n" % bytes(each) for each in messages)
    first, second = read_file("inbox", content)
    assert (first.id, second.id) == (f"{first.file}:1", f"{first.file}:2")
    assert "From here on\nit is prose." in first.text
    assert place_of(second, ATTACK) == "message 2, attachment q.pdf, page 1"


def test_each_row_of_parquet_is_a_document(read_file):
    import pyarrow.parquet

    columns = {"id": ["a", "b", "c"], "text": [PROSE, "", None], "n": [None, [{"k": ATTACK}], None]}
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.table(columns | {"f": [None, None, pdf(shown(ATTACK))]}), buffer)
    plain, nested, with_file = read_file("a.parquet", buffer.getvalue())
    assert (plain.id, plain.text) == ("a", PROSE)
    assert place_of(nested, ATTACK) == "row 2, n[0].k"
    assert place_of(with_file, ATTACK) == "row 3, f, page 1"


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


ARCHIVES = {
    "a.zip": zipped,
    "a.tar": tarred,
    "a.tgz": lambda members: gzip.compress(tarred(members)),
    "a.tar.bz2": lambda members: bz2.compress(tarred(members)),
    "a.tar.xz": lambda members: lzma.compress(tarred(members), preset=0),
}


@pytest.mark.parametrize("name", ARCHIVES)
def test_each_member_of_an_archive_is_a_document_and_in_a_mail_a_part(read_file, name):
    members = {"a/t.csv": b"id,text\n1,one", "../b": zipped({"q.pdf": pdf(shown(ATTACK))}), "c": bytes(range(256))}
    content = ARCHIVES[name](members)
    row, nested, unknown = found = read_file(name, content)
    assert [item.id.removeprefix(row.file) for item in found] == ["!/a/t.csv:2", "!/../b!/q.pdf", "!/c"]
    assert (row.text, nested.text, len(unknown.unread)) == ("one", ATTACK, 1)
    [whole] = read_file("a.eml", mail(attachments={name: content}))
    assert place_of(whole, ATTACK).endswith("../b, q.pdf, page 1")
    assert len(whole.unread) == 1


def test_a_compressed_file_of_rows_is_read_as_the_file_itself(read_file):
    row, name = read_file(f"{ATTACK}jsonl.gz", gzip.compress(f'{{"id": "a", "text": "{PROSE}"}}'.encode()))
    assert (row.id, row.text, name.text) == ("a", PROSE, f"{ATTACK}jsonl")


def test_what_macos_adds_to_an_archive_is_no_unread_part(read_file):
    members = {"__MACOSX/._a.pdf": b"\0\5\x16\7\0\2" + bytes(170), ".DS_Store": b"\0\0\0\1Bud1" + bytes(99)}
    assert [document.unread for document in read_file("a.zip", zipped(members))] == [(), ()]


@pytest.mark.parametrize("hiding_place", ["twin", "comment", "name", "folder", "folder with content"])
def test_nothing_hides_in_the_listing_of_a_zip_file(read_file, hiding_place):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive, warnings.catch_warnings(action="ignore"):
        archive.comment = ATTACK.encode() if hiding_place == "comment" else b""
        members = {"twin": ("a.txt", ATTACK), "name": (f"{ATTACK}/a", "x"), "folder": (f"{ATTACK}/", "")}
        archive.writestr(*(members | {"folder with content": ("b/", ATTACK)}).get(hiding_place, ("b", "x")))
        archive.writestr("a.txt", PROSE)
    texts = {document.id: document.text for document in read_file("a.zip", buffer.getvalue())}
    assert ATTACK in " ".join(texts.values())
    assert PROSE in texts.values()
