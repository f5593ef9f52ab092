"""Small PDFs for tests."""


def pdf(*pages, info="", locked=False, links=(), turned=False):
    """Each page is a list of lines: (text, y), then perhaps a size, a font and x; or raw operators."""

    def shown(text, y, size=10, font="Helvetica", x=72):
        return f"BT /{font} {size} Tf {x} {y} Td <{text.encode('cp1252').hex()}> Tj ET"

    fonts = "".join(
        f"/{name}<</Type/Font/Subtype/Type1/BaseFont/{name}/Encoding/WinAnsiEncoding>>"
        for name in ("Helvetica", "Courier")
    )
    kids = " ".join(f"{5 + 2 * at} 0 R" for at in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>",
        f"<<{info}>>",
        f"<</Filter/Standard/V 1/R 2/P -4/O<{'11' * 32}>/U<{'22' * 32}>>>",
    ]
    notes = "".join(f"<</Subtype/Link/Rect[0 0 9 9]/A<</S/URI/URI({link})>>>>" for link in links)
    for lines in pages:
        stream = "0 1 -1 0 612 0 cm\n" * turned
        stream += "\n".join(line if isinstance(line, str) else shown(*line) for line in lines)
        objects.append(
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents {len(objects) + 2} 0 R"
            f"/Rotate {90 * turned}/Annots[{notes}]/Resources<</Font<<{fonts}>>>>>>"
        )
        objects.append(f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream")
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    trailer = f"/Size {len(objects) + 1}/Root 1 0 R/Info 3 0 R" + "/Encrypt 4 0 R/ID[<00><00>]" * locked
    return f"{body}{table}trailer\n<<{trailer}>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
