"""Seals a twin with a key that only its photo gives.

A reader's JPEG library may encode the photo to other bytes than the builder's, so no checksum can
be the key. It comes from sums over a grey thumbnail, each rounded down to a multiple of `_STEP`.
The remainders are stored with the seal: they let a nearly equal picture arrive at the same
multiples, and are too few and too small to show anything.
"""

import hashlib

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from numpy.typing import NDArray
from PIL import Image

# All three are a part of the format.
_SIDE, _SUMS, _STEP = 32, 128, 16


def _sums(photo: Image.Image, name: str) -> NDArray[np.float64]:
    """Each adds or subtracts every cell, and is scaled to be as steady as one cell is."""
    cells = np.asarray(photo.convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX), np.float64)
    # NumPy's generators may change between its versions, and a hash does not.
    bits = hashlib.shake_256(name.encode()).digest(_SUMS * _SIDE**2 // 8)
    signs = 2.0 * np.unpackbits(np.frombuffer(bits, np.uint8)).reshape(_SUMS, -1) - 1
    return np.asarray(signs @ cells.ravel() / _SIDE)


def _cipher(sums: NDArray[np.float64], remainders: bytes) -> AESSIV:
    multiples = np.round((sums - np.frombuffer(remainders, np.uint8)) / _STEP).astype("<i4")
    # This mode needs no nonce, so two exports of one release are the same files.
    return AESSIV(hashlib.sha512(multiples.tobytes()).digest())


def seal(data: bytes, name: str, photo: Image.Image) -> bytes:
    sums = _sums(photo, name)
    remainders = (np.round(sums) % _STEP).astype(np.uint8).tobytes()
    return remainders + _cipher(sums, remainders).encrypt(data, None)


def unseal(sealed: bytes, name: str, photo: Image.Image) -> bytes | None:
    """None if it is another photo's."""
    try:
        return _cipher(_sums(photo, name), sealed[:_SUMS]).decrypt(sealed[_SUMS:], None)
    except InvalidTag:
        return None
