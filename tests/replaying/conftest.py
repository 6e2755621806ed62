import pytest
import trustme

from support.servers import closed_port

AUTHORITY = trustme.CA()


@pytest.fixture(autouse=True)
def one_certificate(tmp_path, monkeypatch):
    """Each new client loads all that it trusts, which takes longer than the rest of a test."""
    AUTHORITY.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))


@pytest.fixture
def nowhere():
    with closed_port() as url:
        yield url
