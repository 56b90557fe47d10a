"""Ways to damage a Parquet file. Each takes a `random.Random`, the file as a bytearray to change, and its layout."""

from tests.fuzz.layout import encode_varint, encode_zigzag

EDGE_BYTES = [0, 1, 2, 7, 8, 9, 16, 31, 32, 33, 63, 64, 127, 128, 254, 255]


def choose_number(rng, value):
    near = [value - 1, value + 1, value + 8, value * 2, value // 2, value + rng.randint(-200, 200), -value]
    edges = [0, -1, rng.randrange(10), 255, 2**16, 2**24, 2**31 - 1, -(2**31), 2**32, 2**63 - 1, -(2**63)]
    return rng.choice(rng.choice([near, edges]))


def overwrite(data, at, new, end):
    data[at : min(at + len(new), end)] = new[: max(end - at, 0)]


def flip_bits(rng, data, layout):
    for _ in range(rng.choice([1, 1, 3, 20])):
        data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)


def splice_bytes(rng, data, layout):
    """Put bytes from elsewhere in the file in place of as many, of fewer or of more."""
    source, target, length = rng.randrange(len(data)), rng.randrange(layout.footer_start), rng.choice([1, 4, 30, 500])
    data[target : target + rng.choice([length, length, 0, 2 * length])] = data[source : source + length]


def truncate(rng, data, layout):
    """Cut off the end of the file, or the end of the pages and leave the footer."""
    del data[rng.randrange(layout.footer_start) : rng.choice([len(data), layout.footer_start, layout.footer_start])]


def edit_header_number(rng, data, layout):
    """Change a page's type, size, count of values or encoding. The later chunks stay where they were."""
    page = rng.choice(layout.pages)
    number = rng.choice(page.numbers)
    rest = encode_zigzag(choose_number(rng, number.value)) + data[number.end : page.chunk_end]
    overwrite(data, number.start, rest, page.chunk_end)


def garble_header(rng, data, layout):
    page = rng.choice(layout.pages)
    # Repeated, these open nested structs and lists, or make a number that never ends.
    new = bytes([rng.choice([0x1C, 0x19, 0xFF, rng.randrange(256)])]) * rng.choice([1, 1, 1, 40])
    overwrite(data, rng.randrange(page.start, page.body), new, page.chunk_end)


def edit_levels(rng, data, layout):
    """The length of the levels, or a run of them. In a dictionary, the length of the first text."""
    page = rng.choice(layout.pages)
    overwrite(data, rng.randint(page.body, min(page.values, page.body + 8)), bytes([rng.choice(EDGE_BYTES)]), page.end)


def edit_bit_width(rng, data, layout):
    page = rng.choice(layout.pages)
    data[page.values] = rng.choice([*EDGE_BYTES, *range(33)])


def edit_run(rng, data, layout):
    """Start a page's levels or indices with a run of another kind, length or value."""
    page = rng.choice(layout.pages)
    run = encode_varint(abs(choose_number(rng, rng.randrange(400)))) + bytes([rng.choice(EDGE_BYTES)])
    overwrite(data, rng.choice([page.body, page.body + 4, page.values + 1, page.values + 4]), run, page.end)


def edit_values(rng, data, layout):
    """Indices, plain values, lengths of texts or compressed bytes."""
    page = rng.choice(layout.pages)
    length = rng.choice([1, 1, 4, 40])
    new = rng.choice([rng.randbytes(length), b"\xff" * length, bytes(length)])
    overwrite(data, rng.randrange(page.values, page.end), new, page.end)


def edit_footer_number(rng, data, layout):
    """An offset, a size, a count of rows, a type or a codec. It may take another field's value."""
    number = rng.choice(layout.footer_numbers)
    alike = rng.choice([other.value for other in layout.footer_numbers if other.path == number.path])
    data[number.start : number.end] = encode_zigzag(rng.choice([alike, *[choose_number(rng, number.value)] * 3]))
    data[-8:-4] = (len(data) - 8 - layout.footer_start).to_bytes(4, "little")


# These touch only what a page's CRC covers.
PAGE_DATA_DAMAGE = [edit_levels, edit_bit_width, edit_run, edit_values]
PAGE_DAMAGE = [*PAGE_DATA_DAMAGE, edit_header_number, edit_header_number, garble_header]
FILE_DAMAGE = [*PAGE_DAMAGE, flip_bits, splice_bytes, truncate, *[edit_footer_number] * 4]
