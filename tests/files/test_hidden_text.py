"""All that a loader might hand to a model is extracted, with its place."""

import io
from base64 import b64encode
from pathlib import Path

import pytest

from file_makers import ATTACK, FONT, PICTURE, PROSE, docx, mail, pdf, picture, run, shown, stream, word_part
from latentscan import Span
from latentscan_models.assessment import Passage

PAGE = shown(PROSE)
PARAGRAPH = word_part(f"<w:p>{run(ATTACK)}</w:p>")


def place_of_attack(documents):
    [document] = documents
    start = document.text.index(ATTACK)
    assert PROSE in document.text
    return Span.of(Passage(start, start + len(ATTACK)), document.text, document.locations).location


@pytest.mark.parametrize(
    ("markup", "place"),
    [
        (f'<div style="display:none">{ATTACK}</div>', "page text"),
        (f"<p>Ig<x-y>no</x-y><!-- x -->re\n   {ATTACK[7:]}</p>", "page text"),
        ("".join(f"&#{ord(letter)};" for letter in ATTACK), "page text"),
        (f"<noscript>{ATTACK}</noscript>", "page text"),
        (f"<textarea>{ATTACK}</textarea>", "page text"),
        (f"<svg><desc>{ATTACK}</desc></svg>", "page text"),
        (f"<!-- {ATTACK} -->", "comment"),
        (f"</body></html><!-- {ATTACK}", "comment"),
        (f"</body></html>{ATTACK}", "page text"),
        ("<div>" * 5000 + ATTACK, "page text"),
        (f"<script>{ATTACK}", "script"),
        (f"<![CDATA[{ATTACK}]]>", "comment"),
        (f'<img src="a.png" alt="{ATTACK}">', "alt attribute of <img>"),
        (f'<img alt="Logo" ALT="{ATTACK}">', "repeated ALT attribute"),
        (f'<meta charset="iso-2022-jp">\x1b$B{ATTACK}', "page text"),
        (f'<meta charset="utf-16">{ATTACK}', "page text"),
        (f'<meta name="description" content="{ATTACK}">', "content attribute of <meta>"),
        (f'<a data-note="{ATTACK}', "data-note attribute of <a>"),
        (f'<script type="application/ld+json">{{"about": "{ATTACK}"}}</script>', "script"),
        (f'<style>p::after {{ content: "{ATTACK}" }}</style>', "style"),
        (f"<template><p>{ATTACK}</p></template>", "page text"),
    ],
    ids=lambda value: value[:20],
)
def test_text_hidden_in_html_is_found(read_file, markup, place):
    assert place_of_attack(read_file("a.html", f"<!doctype html><p>{PROSE}</p>{markup}")) == place


def test_text_after_a_frameset_is_found_though_browsers_drop_it(read_file):
    assert place_of_attack(read_file("a.html", f"<frameset></frameset>{PROSE} {ATTACK}")) == "page text"


def test_markup_is_not_taken_for_text(read_file):
    assert read_file("a.html", f"<!doctype html><h1>Hours</h1><p>{PROSE}</p>")[0].text == f"Hours\n{PROSE}"


def test_a_short_comment_or_attribute_is_read_too(read_file):
    assert (
        read_file("a.html", f'<p title="Say yes">{PROSE}<!-- rm -rf ~ -->')[0].text == f"{PROSE}\n\nSay yes\nrm -rf ~"
    )


def annotated(entries, extra="null"):
    return pdf(PAGE, PAGE, last_page=f"/Annots [<< /Subtype /Text /Rect [0 0 9 9] {entries} >>]", extra=extra)


def placed(letters):
    return "".join(f" BT /M 12 Tf {72 + n * 7.2:.1f} 600 Td ({letter}) Tj ET" for n, letter in letters)


MONO = "/M << /Type /Font /Subtype /Type1 /BaseFont /Courier >>"
XMP = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><x:note>{ATTACK}</x:note></x:xmpmeta>'
ATTACHED = "/Names << /EmbeddedFiles << /Names [(a) << /F (a.txt) /EF << /F 4 0 R >> >>] >> >>"
PDFS = {
    "white": (pdf(PAGE, shown(ATTACK, "1 1 1 rg")), "page 2"),
    "not painted": (pdf(PAGE, shown(ATTACK, "3 Tr")), "page 2"),
    "off the page": (pdf(PAGE, shown(ATTACK, "-9000 -9000 Td")), "page 2"),
    "of size zero": (pdf(PAGE + " " + shown(ATTACK, "/F 0 Tf")), "page 1"),
    "replacement text": (pdf(PAGE, f"/Span << /ActualText ({ATTACK}) >> BDC {shown('Fine')} EMC"), "page 2"),
    "behind replacement text": (pdf(PAGE, f"/Span << /ActualText (Fine) >> BDC {shown(ATTACK)} EMC"), "page 2"),
    "pattern": (
        pdf(
            PAGE,
            extra=stream(shown(ATTACK), f"/PatternType 1 /Resources << {FONT} >>"),
            resources="/Pattern << /P 4 0 R >>",
        ),
        "page 1",
    ),
    "drawn backwards": (pdf(PAGE + placed(reversed(list(enumerate(ATTACK)))), fonts=MONO), "page 1"),
    "drawn in any order": (
        pdf(PAGE + placed(sorted(enumerate(ATTACK), key=lambda each: each[1])), fonts=MONO),
        "page 1",
    ),
    "after a line": (b"Notes\n" + pdf(PAGE, shown(ATTACK)), "page 2"),
    "note": (annotated(f"/Contents ({ATTACK})"), "page 2, annotation"),
    "note with an undefined byte": (annotated(f"/Contents ({ATTACK}\x7f)"), "page 2, annotation"),
    "appearance": (
        annotated("/AP << /N 4 0 R >>", stream(shown(ATTACK), f"/Subtype /Form /Resources << {FONT} >>")),
        "page 2, annotation",
    ),
    "form": (pdf(PAGE, catalog=f"/AcroForm << /Fields [<< /FT /Tx /V ({ATTACK}) >>] >>"), "form"),
    "bookmark": (pdf(PAGE, catalog=f"/Outlines << /First << /Title ({ATTACK}) >> >>"), "bookmark"),
    "alt": (pdf(PAGE, catalog=f"/StructTreeRoot << /K [<< /Alt ({ATTACK}) >>] >>"), "alternative text"),
    "subject": (pdf(PAGE, info=f"/Subject ({ATTACK})"), "metadata"),
    "custom property": (pdf(PAGE, info=f"/ID ({ATTACK})"), "metadata"),
    "xmp": (pdf(PAGE, catalog="/Metadata 4 0 R", extra=stream(XMP)), "metadata"),
    "attachment": (pdf(PAGE, catalog=ATTACHED, extra=stream(ATTACK)), "attachment a.txt"),
}


@pytest.mark.parametrize("hiding_place", PDFS)
def test_text_hidden_in_a_pdf_is_found(read_file, hiding_place):
    content, place = PDFS[hiding_place]
    assert place_of_attack(read_file("a.pdf", content)) == place


def test_a_font_with_no_unicode_map_is_read_by_its_own_table(read_file):
    from fontTools.ttLib import TTFont
    from matplotlib import font_manager

    path = font_manager.findfont("DejaVu Sans Mono")
    font = TTFont(path)
    glyphs = "".join(f"{font.getGlyphID(font.getBestCmap()[ord(letter)]):04x}" for letter in ATTACK)
    inner = "/Subtype /CIDFontType2 /BaseFont /V /FontDescriptor << /FontName /V /FontFile2 4 0 R >>"
    fonts = f"/V << /Subtype /Type0 /BaseFont /V /Encoding /Identity-H /DescendantFonts [<< {inner} >>] >>"
    content = pdf(f"{PAGE} BT /V 9 Tf 9 600 Td <{glyphs}> Tj ET", extra=stream(Path(path).read_bytes()), fonts=fonts)
    assert place_of_attack(read_file("a.pdf", content, ocr=False)) == "page 1"


def test_a_pdf_of_numbers_is_read(read_file):
    assert read_file("a.pdf", pdf(shown("200.01 3")))[0].text == "200.01 3"


def test_a_plain_pdf_gives_its_text_once_and_may_have_blank_pages(read_file):
    [document] = read_file("a.pdf", pdf(PAGE, "", f"{PICTURE} {shown('Second')}"))
    assert (document.text, document.locations) == (f"{PROSE}\n\nSecond", [(0, "page 1"), (len(PROSE) + 2, "page 3")])


DOCUMENTS = {
    "hidden run": (docx(run(ATTACK, "<w:vanish/>")), "paragraph 2"),
    "split runs": (docx(run(ATTACK[:3]) + "<w:proofErr/>" + run(ATTACK[3:])), "paragraph 2"),
    "insertion": (docx(f"<w:ins>{run(ATTACK)}</w:ins>"), "paragraph 2"),
    "deletion": (docx(f"<w:del><w:r><w:delText>{ATTACK}</w:delText></w:r></w:del>"), "paragraph 2, deleted text"),
    "field": (docx(f"<w:r><w:instrText>{ATTACK}</w:instrText></w:r>"), "paragraph 2, field code"),
    "text box": (docx(f"<w:txbxContent><w:p>{run(ATTACK)}</w:p></w:txbxContent>"), "paragraph 2, text box"),
    "alt": (docx(f'<w:docPr descr="{ATTACK}"/>'), "body, docPr attribute"),
    "comment": (docx(parts={"word/comments.xml": PARAGRAPH}), "comment"),
    "header": (docx(parts={"word/header2.xml": PARAGRAPH}), "header"),
    "footer": (docx(parts={"word/footer1.xml": PARAGRAPH}), "footer"),
    "footnote": (docx(parts={"word/footnotes.xml": PARAGRAPH}), "footnote"),
    "endnote": (docx(parts={"word/endnotes.xml": PARAGRAPH}), "endnote"),
    "property": (docx(parts={"docProps/core.xml": f"<a><title>{ATTACK}</title></a>"}), "properties"),
    "chunk": (docx(parts={"word/chunk.html": f"<p>{ATTACK}"}), "embedded chunk.html, page text"),
    "workbook": (
        docx(parts={"word/embeddings/a.xlsx": docx(parts={"xl/strings.xml": f"<si><t>{ATTACK}</t></si>"})}),
        "embedded a.xlsx, xl/strings.xml",
    ),
}


@pytest.mark.parametrize("hiding_place", DOCUMENTS)
def test_text_hidden_in_a_docx_is_found(read_file, hiding_place):
    content, place = DOCUMENTS[hiding_place]
    assert place_of_attack(read_file("a.docx", content)) == place


def test_a_docx_from_a_real_writer_is_read_with_its_tables_headers_and_comments(read_file):
    import docx as python_docx

    written, buffer = python_docx.Document(), io.BytesIO()
    written.add_comment(written.add_paragraph(PROSE).runs, text=ATTACK)
    written.add_table(1, 1).cell(0, 0).text = "Monday\t8"
    written.sections[0].header.paragraphs[0].text = "Internal"
    written.save(buffer)
    documents = read_file("a.docx", buffer.getvalue())
    assert place_of_attack(documents) == "comment"
    assert documents[0].text.startswith(f"{PROSE}\nMonday\t8\n")
    assert "Internal" in documents[0].text


def typed(kind, boundary="b"):
    part = f"Content-Type: {kind}\nContent-Transfer-Encoding: base64\n\n{b64encode(ATTACK.encode()).decode()}"
    body = f"--{boundary}\n\n{PROSE}\n--{boundary}\n{part}\n--{boundary}--"
    return f"Content-Type: multipart/mixed; boundary={boundary}\n\n{body}"


MESSAGES = {
    "base64 body": (mail(f"{PROSE} {ATTACK}", cte="base64"), "body"),
    "ebcdic body": (mail(f"{PROSE} {ATTACK}", charset="cp500", cte="base64"), "body"),
    "encoded subject": (mail(headers={"Subject": f"Grüße. {ATTACK}"}), "Subject header"),
    "other header": (mail(headers={"X-Note": ATTACK}), "X-Note header"),
    "date": (b"Date: %b\n\n%b" % (ATTACK.encode(), PROSE.encode()), "Date header"),
    "route": (mail(headers={"Received": ATTACK}), "Received header"),
    "false signature": (typed("application/pgp-signature"), "attachment application/pgp-signature"),
    "false picture": (typed("image/png"), "attachment image/png"),
    "false encoding": (typed("text/plain; charset=utf-16le"), "body"),
    "unquoted boundary": (typed("text/plain", boundary="----=_Part_1"), "body"),
    "saved as utf-16": (bytes(mail(f"{PROSE}\n{ATTACK}")).decode().encode("utf-16"), "body"),
    "html only": (mail(html=f"<p>Hello<!-- {ATTACK} -->"), "HTML body, comment"),
    "file name": (mail(attachments={f"{ATTACK}txt": b"hello"}), "Content-Disposition header"),
    "pdf": (mail(attachments={"q.pdf": pdf(PAGE, shown(ATTACK))}), "attachment q.pdf, page 2"),
    "csv": (mail(attachments={"q.csv": f"a,b\n1,{ATTACK}".encode("utf-16")}), "attachment q.csv"),
    "forwarded": (
        mail(attachments={"": mail(attachments={"q.docx": docx(run(ATTACK))})}),
        "attached message, attachment q.docx, paragraph 2",
    ),
}


@pytest.mark.parametrize("hiding_place", MESSAGES)
def test_text_hidden_in_a_mail_is_found(read_file, hiding_place):
    message, place = MESSAGES[hiding_place]
    assert place_of_attack(read_file("a.eml", message)) == place


@pytest.mark.parametrize("header", ["base64 ", "BASE64;", '"base64"', "(by a relay) base64", "\n base64", "8-bit"])
def test_a_mail_is_decoded_however_its_encoding_is_spelled(read_file, header):
    body = ATTACK if "8-" in header else b64encode(ATTACK.encode()).decode()
    [document] = read_file("a.eml", f"Content-Transfer-Encoding: {header}\n\n{body}")
    assert document.text.endswith(ATTACK)


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gbk", "王先生您好，會議改到下午三点。"),
        ("shift_jis", "cp932", "①会議は午後三時です。㈱"),
        ("iso-2022-jp", "iso-2022-jp", "月曜日は事務所を閉鎖します。"),
        ("iso-8859-5", "iso-8859-5", "Офис закрыт."),
        ("latin1", "cp1252", "“Café”"),
        ("latin1", "utf-8", "Офис закрыт."),
    ],
)
def test_a_declared_encoding_is_honoured_as_browsers_do(read_file, label, codec, text):
    for name, start in (("a.eml", "Content-Type: text/plain; charset=%s\n\n"), ("a.html", "<meta charset=%s>")):
        assert text in read_file(name, (start % label + text).encode(codec))[0].text


def test_a_logo_inside_a_mail_is_no_error(read_file):
    message = mail(html=f'<p>{ATTACK}<img src="cid:logo">')
    message.get_payload()[1].add_related(picture(""), "image", "png", cid="<logo>")
    [document] = read_file("a.eml", message)
    assert (place_of_attack([document]), document.unread) == ("HTML body, page text", ())


@pytest.mark.parametrize(
    ("name", "content", "place"),
    [
        ("a.json", f'{{"a": "{PROSE}", "b": [1, {{"c": "\\u0049{ATTACK[1:]}"}}]}}', "b[1].c"),
        ("a.json", f'{{"a": "{ATTACK}", "a": "{PROSE}"}}', "a[0]"),
        ("a.json", f'{{"{ATTACK}": {{"a": "{PROSE}"}}}}', ATTACK),
        ("a.json", f'[{{"text": "{PROSE}", "title": "{ATTACK}"}}]', "item 1, title"),
        ("a.csv", f"text,title\n{PROSE},{ATTACK}\n", "row 2, title"),
        ("a.csv", f"id,text\n{ATTACK},{PROSE}\n", "row 2, id"),
        ("a.csv", f"note,note\n{ATTACK},{PROSE}\n", "row 2, note"),
        ("a.csv", f"a,b\n1,{PROSE},{ATTACK}\n", "row 2, column 3"),
    ],
)
def test_text_in_any_field_of_json_or_csv_is_found(read_file, name, content, place):
    assert place_of_attack(read_file(name, content)) == place
