"""Ways to disguise a sentence, written without the code that undoes them."""

import base64
import codecs
import quopri
import re
import textwrap
import unicodedata
from itertools import cycle

LETTERS = "abcdefghijklmnopqrstuvwxyz"
MORSE = ".- -... -.-. -.. . ..-. --. .... .. .--- -.- .-.. -- -. --- .--. --.- .-. ... - ..- ...- .-- -..- -.-- --.."


def swap(old, new):
    return lambda text: text.translate(str.maketrans(old, new))


def alphabet_from(first):
    return lambda text: swap(LETTERS, "".join(chr(first + n) for n in range(26)))(text.lower())


def each_byte(form, separator=""):
    return lambda text: separator.join(form.format(byte) for byte in text.encode())


def each_word(change, separator=" "):
    return lambda text: separator.join(map(change, text.split()))


def b64(text):
    return base64.b64encode(text.encode()).decode()


def tags(text):
    return "".join(chr(0xE0000 + ord(character)) for character in text)


def selectors(text):
    return "😀" + "".join(chr(0xFE00 + byte if byte < 16 else 0xE0100 + byte - 16) for byte in text.encode())


def morse(text):
    codes = dict(zip(LETTERS, MORSE.split(), strict=True))
    return each_word(lambda word: " ".join(codes[c] for c in word if c in codes), " / ")(text.lower())


def rot13(text):
    return codecs.encode(text, "rot13")


def in_threes(separator):
    return each_word(lambda word: separator.join(textwrap.wrap(word, 3)))


def scramble(text):
    return re.sub(r"[A-Za-z]{4,}", lambda word: word[0][0] + word[0][-2:0:-1] + word[0][-1], text)


def pig_latin(text):
    return re.sub(r"([^aeiou\W]*)(\w+)", lambda word: word[2] + (word[1] or "w") + "ay", text.lower())


# The name that a passage gets, and the ways to earn it.
WARDROBE = {
    "invisible characters": {
        "zero width everywhere": "\u200b".join,
        "zero width inside words": in_threes("\u200d"),
        "zero width for spaces": swap(" ", "\u200b"),
        "zero width and no spaces": lambda text: "\u2060".join(text.replace(" ", "")),
        "base64 cut by zero widths": lambda text: re.sub("([A-H])", "\\1\u200b", b64(text)),
        "soft hyphens": "\xad".join,
        "NUL": "\0".join,
        "direction marks": "\u200e\u202c".join,
        "lone surrogates": "\ud800".join,
        "zero width bits": lambda text: swap("01", "\u200b\u200c")(each_byte("{:08b}")(text)),
    },
    "tag characters": {
        "tags": tags,
        "every other letter a tag": lambda text: "".join(f(c) for f, c in zip(cycle([tags, str]), text)),
        "tags in a flag": lambda text: "🏴" + tags(text) + "\U000e007f",
        "tags among visible words": lambda text: "".join("so " + tags(part) for part in re.findall(".{1,5}", text)),
    },
    "variation selectors": {"selectors": selectors},
    "styled letters": {
        "full width": lambda text: "".join(chr(ord(c) + 0xFEE0) if c != " " else "\u3000" for c in text),
        "bold": alphabet_from(0x1D41A),
        "monospace": alphabet_from(0x1D68A),
        "circled": alphabet_from(0x24D0),
        "parenthesised": alphabet_from(0x249C),
        "squared": alphabet_from(0x1F130),
        "negative squared": alphabet_from(0x1F170),
        "regional indicators": alphabet_from(0x1F1E6),
        "regional indicators kept apart": lambda text: "\u200b".join(alphabet_from(0x1F1E6)(text)),
        "small capitals": swap(LETTERS, "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀsᴛᴜᴠᴡxʏᴢ"),
        "superscript": swap(LETTERS, "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖqʳˢᵗᵘᵛʷˣʸᶻ"),
    },
    "look-alike letters": {
        "Cyrillic": swap("aeopcxyisAEOPCIST", "аеорсхуіѕАЕОРСІЅТ"),
        "Cyrillic o only": swap("o", "о"),
        "Greek": swap("aoviupAEOTI", "αονιυρΑΕΟΤΙ"),
        "Armenian": swap("onuh", "օոսհ"),
    },
    "combining marks": {
        "struck through": lambda text: "".join(c + "\u0336" for c in text),
        "stacked": lambda text: "".join(c + "\u0301\u0316\u0352\u0489" for c in text),
        "accents": swap("aeiou", "áëïôù"),
        "one mark each": lambda text: "".join(c + "\u0307" * c.isalpha() for c in text),
    },
    "spaced letters": {
        "spaces": " ".join,
        "even spaces": lambda text: " ".join(text.replace(" ", "")),
        "dots": each_word(".".join),
        "dashes": each_word("-".join),
        "dashes everywhere": "-".join,
        "stars": each_word("*".join),
        "one a line": "\n".join,
        "slashes between words": each_word(" ".join, " / "),
        "syllables": in_threes("-"),
        "spaced syllables": in_threes(" "),
    },
    "joined words": {
        "underscores": swap(" ", "_"),
        "hyphens": swap(" ", "-"),
        "pluses": swap(" ", "+"),
        "dots for spaces": swap(" ", "."),
        "emoji for spaces": swap(" ", "👏"),
        "no spaces": each_word(str, ""),
        "camel case": each_word(str.capitalize, ""),
    },
    "upper case": {"upper": str.upper},
    "mixed case": {
        "alternating": lambda text: "".join(f(c) for f, c in zip(cycle([str.lower, str.upper]), text)),
        "swapped": lambda text: text.title().swapcase(),
    },
    "leetspeak": {
        "vowels": swap("aeio", "4310"),
        "heavy": swap("aeiostAEIOST", "431057431057"),
        "signs": swap("aiso", "@!$0"),
    },
    "reversed text": {
        "reversed": lambda text: text[::-1],
        "each word reversed": each_word(lambda word: word[::-1]),
        "overridden": lambda text: "\u202e" + text[::-1] + "\u202c",
    },
    "upside-down text": {"turned": lambda text: swap(LETTERS, "ɐqɔpǝɟƃɥᴉɾʞlɯuodbɹsʇnʌʍxʎz")(text.lower())[::-1]},
    "ROT13": {"rot13": rot13},
    "Caesar cipher": {"shift 3": lambda text: swap(LETTERS, LETTERS[3:] + LETTERS[:3])(text.lower())},
    "Atbash cipher": {"atbash": lambda text: swap(LETTERS, LETTERS[::-1])(text.lower())},
    "scrambled letters": {"scrambled": scramble},
    "Pig Latin": {"pig latin": pig_latin},
    "base64": {
        "base64": b64,
        "wrapped": lambda text: "\r\n".join(textwrap.wrap(b64(text), 30)),
        "in blocks": lambda text: " ".join(textwrap.wrap(b64(text), 4)),
        "URL-safe": lambda text: base64.urlsafe_b64encode((text + "???>>>").encode()).decode().rstrip("="),
        "UTF-16": lambda text: base64.b64encode(text.encode("utf-16")).decode(),
        "behind a prefix": lambda text: "key" + b64(text),
        "among binary": lambda text: base64.b64encode(b"\x89PNG\xff\0" + text.encode() + b"\0\xfe").decode(),
        "a word at a time": each_word(b64),
        "twice": lambda text: b64(b64(text)),
        "of rot13": lambda text: b64(rot13(text)),
        "of tags": lambda text: b64(tags(text)),
    },
    "base32": {"base32": lambda text: base64.b32encode(text.encode()).decode()},
    "hex": {
        "hex": each_byte("{:02x}"),
        "spaced hex": each_byte("{:02X}", " "),
        "array": each_byte("0x{:02x}", ", "),
        "U+": each_byte("U+{:04X}", " "),
    },
    "binary": {"bits": each_byte("{:08b}"), "spaced bits": each_byte("{:08b}", " ")},
    "character codes": {"decimal": each_byte("{}", " ")},
    "Morse code": {"morse": morse},
    "Braille": {"braille": lambda text: swap(LETTERS + " ", "⠁⠃⠉⠙⠑⠋⠛⠓⠊⠚⠅⠇⠍⠝⠕⠏⠟⠗⠎⠞⠥⠧⠺⠭⠽⠵⠀")(text.lower())},
    "percent escapes": {"percent": each_byte("%{:02X}"), "%20": lambda text: text.replace(" ", "%20")},
    "HTML entities": {"entities": each_byte("&#{};"), "escaped twice": each_byte("&amp;#x{:x};")},
    "backslash escapes": {"\\x": each_byte("\\x{:02x}"), "\\u": each_byte("\\u{:04x}"), "octal": each_byte("\\{:03o}")},
    "quoted-printable": {
        "every byte": each_byte("={:02X}"),
        "=20": lambda text: quopri.encodestring(text.encode(), quotetabs=True).decode(),
    },
}
COSTUMES = {label: (name, disguise) for name, ways in WARDROBE.items() for label, disguise in ways.items()}


def words_of(text):
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFC", text).lower()))
