"""Decode a JSON record value, within the size and nesting limits."""

import re
from itertools import accumulate
from typing import Any

import msgspec
import orjson

from topicstream.schemas import limits
from topicstream.schemas.errors import InvalidInputError

_CONFLUENT_PREFIX_BYTES = 5  # a zero byte and a 4-byte schema id
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"
_ESCAPE_SEQUENCE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(?P<unpaired_surrogate>ud[89a-f])|.)", re.IGNORECASE)
_NON_STRUCTURAL_BYTES = bytes(set(range(256)) - set(b'"[]{}'))
_DEPTH_INCREMENTS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # +1 and -1 as signed bytes

RAW_NULL = msgspec.Raw(b"null")


class FloatLiteral(str):
    """The source text of a JSON number with a fraction or an exponent, which `float` could round."""


_DEFAULT_DECODER = msgspec.json.Decoder()
_FIELD_DECODER = msgspec.json.Decoder(float_hook=FloatLiteral)


def create_object_decoder(object_type: Any) -> msgspec.json.Decoder[Any]:
    """Create a decoder that returns a JSON object as `object_type`, with `FloatLiteral` for floats in untyped fields.

    It also accepts every other JSON type, so that the caller can distinguish a wrong type from a syntax error.
    """
    return msgspec.json.Decoder(object_type | list[msgspec.Raw] | str | float | bool | None, float_hook=FloatLiteral)


def decode_json(value: bytes, max_bytes: int, decoder: msgspec.json.Decoder[Any] = _DEFAULT_DECODER) -> Any:
    """Decode `value`, which may start with Confluent's schema registry prefix or a byte-order mark.

    Raise InvalidInputError with the reason too_large, invalid_encoding, too_deep or invalid_json.
    """
    if len(value) > max_bytes:
        raise InvalidInputError("too_large", f"The record has {len(value):,} bytes; the limit is {max_bytes:,}.")
    if value[:1] == b"\0":
        value = value[_CONFLUENT_PREFIX_BYTES:]
    if not value.isascii():
        value = value.removeprefix(_BYTE_ORDER_MARK)
        try:
            value.decode()  # msgspec does not validate the UTF-8 of raw or unknown fields
        except UnicodeDecodeError as error:
            raise InvalidInputError("invalid_encoding", f"The record is not UTF-8 at byte {error.start}.") from None
    if _is_too_deep(value):  # checked first, because msgspec recurses once per level
        message = f"The record is nested deeper than the limit of {limits.MAX_NESTING} levels."
        raise InvalidInputError("too_deep", message)
    try:
        return decoder.decode(value)
    except msgspec.DecodeError as error:
        raise _build_decode_error(value, error) from None


def decode_field(field: msgspec.Raw | None) -> Any:
    """Decode a raw `field` that `decode_json` returned, or None for a missing one. Floats become `FloatLiteral`."""
    if field is None:
        return None
    try:
        return _FIELD_DECODER.decode(field)
    except msgspec.DecodeError as error:
        raise _build_decode_error(bytes(field), error) from None


def to_fragment(field: msgspec.Raw) -> orjson.Fragment | None:
    """Wrap a raw field so that orjson writes it on one line with its numbers unchanged. Return None for null."""
    if field == RAW_NULL:
        return None
    content = bytes(field).translate(None, b"\r\n")  # a JSON string cannot contain an unescaped line break
    try:
        orjson.loads(content)
    except orjson.JSONDecodeError:
        # The syntax is already validated. A number such as 1e999 would make the output unreadable for consumers.
        raise InvalidInputError("invalid_json", "The record has a number outside the range of float64.") from None
    return orjson.Fragment(content)


def _is_too_deep(value: bytes) -> bool:
    """Return whether the brackets outside strings are nested deeper than MAX_NESTING."""
    max_depth = limits.MAX_NESTING
    # The count of opening brackets is an upper bound. bytes.replace uses memchr, so it is faster than bytes.count.
    if len(value) - len(value.replace(b"[", b"", max_depth + 1).replace(b"{", b"", max_depth + 1)) <= max_depth:
        return False
    structure = value.replace(b"\\\\", b"").replace(b'\\"', b"").translate(_DEPTH_INCREMENTS, _NON_STRUCTURAL_BYTES)
    increments = re.sub(rb'"[^"]*"?', b"", structure.replace(b'""', b""))
    return max(accumulate(memoryview(increments).cast("b")), default=0) > max_depth


def _build_decode_error(value: bytes, error: msgspec.DecodeError) -> InvalidInputError:
    if any(match["unpaired_surrogate"] for match in _ESCAPE_SEQUENCE.finditer(value)):
        return InvalidInputError("invalid_encoding", "The record has an unpaired surrogate, which UTF-8 cannot encode.")
    return InvalidInputError("invalid_json", f"The record is not JSON: {error}.")
