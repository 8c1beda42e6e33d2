"""Puts the metadata behind a serialised ONNX model.

Protocol buffers merge when they are joined, so entries can simply be appended. That lets the
checksum cover all before it, and lets `refine` keep a network without importing onnx, which
would take a third of its time.
"""

import hashlib

from ..model_file import FORMAT, SEAL_KEY, Contents, Model, contents_codec

METADATA_FIELD, KEY_FIELD, VALUE_FIELD = 14, 1, 2


def _field(number: int, payload: bytes) -> bytes:
    head, length = [number << 3 | 2], len(payload)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + payload


def _entry(key: str, value: bytes) -> bytes:
    return _field(METADATA_FIELD, _field(KEY_FIELD, key.encode()) + _field(VALUE_FIELD, value))


_FIRST_ENTRY = _entry("impactd.format", str(FORMAT).encode())


def sealed(network: bytes, contents: Contents) -> Model:
    body = network + _FIRST_ENTRY + _entry("impactd.contents", contents_codec().dump_json(contents))
    return Model(body + _entry(SEAL_KEY, hashlib.sha256(body).hexdigest().encode()))


def network_of(model: Model) -> bytes:
    return model.data[: model.data.rindex(_FIRST_ENTRY)]
