"""A connection goes to an address, and the certificate must still fit the name."""

import os
import socket
import ssl
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ccd.core.backend_settings import DownloadSettings
from ccd.core.errors import ItemFailure
from ccd.corpus.download import downloader
from tests.support.image_server import ImageServer, jpeg, reply


def write_certificate(path, host):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    path.write_bytes(certificate.public_bytes(pem) + private)
    return path


@pytest.fixture
def server(tmp_path, monkeypatch):
    certificate = write_certificate(tmp_path / "server.pem", "photos.test")
    theirs = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    theirs.load_cert_chain(certificate)
    ours = ssl.create_default_context(cafile=certificate)
    monkeypatch.setattr(downloader, "_tls_context", lambda: ours)
    with ImageServer(theirs) as running:
        yield running


def get(url, **limits):
    settings = DownloadSettings(allow_private_addresses=True, **limits)
    return downloader.Downloader(settings, lambda _: ["127.0.0.1"]).get(url)


def test_the_certificate_is_checked_against_the_name(server):
    assert get(server.serve("/a.jpg", reply(jpeg(1)), host="photos.test")) == jpeg(1)
    with pytest.raises(ItemFailure, match="CERTIFICATE_VERIFY_FAILED"):
        get(server.url("/a.jpg", host="other.test"))


def test_a_garbled_record_is_tried_again(server):
    def garbled(handler):
        os.write(handler.connection.fileno(), b"no TLS record")

    assert get(server.serve("/a.jpg", garbled, reply(jpeg(1)), host="photos.test")) == jpeg(1)


def test_a_handshake_that_stalls_meets_the_deadline():
    with socket.create_server(("127.0.0.1", 0)) as mute, pytest.raises(ItemFailure, match="took"):
        get(f"https://photos.test:{mute.getsockname()[1]}/a.jpg", timeout_seconds=0.2)
