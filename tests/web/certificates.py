"""A small certificate authority, with an intermediate as real ones have."""

from datetime import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

_PEM = serialization.Encoding.PEM


class Issued:
    """A certificate and its key. Without an issuer, it is a root."""

    def __init__(
        self,
        name,
        issuer=None,
        *,
        begins=datetime(1970, 1, 1),
        expires=datetime(2120, 1, 1),
    ):
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN={name}")
        signer, public = issuer or self, self._key.public_key()
        is_authority = name != "localhost"
        usage = [True, False, False, False, False, is_authority, False, False, False]
        builder = x509.CertificateBuilder(
            signer._name,
            self._name,
            public,
            x509.random_serial_number(),
            begins,
            expires,
        )
        for extension, critical in (
            (x509.BasicConstraints(is_authority, None), True),
            (x509.KeyUsage(*usage), True),
            (x509.SubjectAlternativeName([x509.DNSName(name)]), False),
            (x509.SubjectKeyIdentifier.from_public_key(public), False),
            (_key_identifier(signer._key), False),
        ):
            builder = builder.add_extension(extension, critical)
        self.pem = builder.sign(signer._key, hashes.SHA256()).public_bytes(_PEM)

    def key(self, passphrase=None):
        protection = serialization.NoEncryption()
        if passphrase:
            protection = serialization.BestAvailableEncryption(passphrase)
        form = serialization.PrivateFormat.PKCS8
        return self._key.private_bytes(_PEM, form, protection)


def _key_identifier(key):
    return x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
