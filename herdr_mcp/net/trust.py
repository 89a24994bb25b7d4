"""Whom TLS trusts: the operating system's store, plus HERDR_LINK_CA_FILE. Nothing turns the check off."""

import functools
import os
import re
import ssl
import sys
from pathlib import Path

from herdr_mcp.net.addresses import Address
from herdr_mcp.net.failures import Kind, NetError

# OpenSSL's codes for a chain that ends at nobody we trust.
_UNKNOWN_ISSUER = {2, 18, 19, 20, 21, 27}
_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")


def tls_context(ca_file: str | None) -> ssl.SSLContext:
    """Return the TLS context, which is built once and again when the file changes."""
    try:
        return _build_context(ca_file, os.stat(ca_file).st_mtime_ns if ca_file else 0)
    except (ssl.SSLError, ValueError):
        message = f"HERDR_LINK_CA_FILE names {ca_file}, which holds no PEM or DER certificate."
    except OSError as error:
        message = f"HERDR_LINK_CA_FILE names {ca_file}, which can't be read: {error.strerror}."
    raise NetError(Kind.TLS, message)


@functools.lru_cache(maxsize=1)
def _build_context(ca_file: str | None, _modified: int) -> ssl.SSLContext:
    context: ssl.SSLContext
    if sys.platform != "darwin" and ssl.get_default_verify_paths().cafile:
        # truststore would read this same bundle again for every connection.
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.set_default_verify_paths()
    else:
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    if ca_file:
        data = Path(ca_file).read_bytes()
        # Only the blocks, since exports come with comments, a BOM or as UTF-16.
        blocks = _PEM.findall(data.replace(b"\0", b"").decode("ascii", "ignore"))
        context.load_verify_locations(cadata=re.sub(r"[\r\n]+", "\n", "\n".join(blocks)) or data or b"\0")
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a company hands out an intermediate as often
    return context


def inspection_context() -> ssl.SSLContext:
    """Make a context for a handshake that only looks at a certificate which was refused.

    Send nothing over it.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def issuer_of(certificate: bytes) -> str:
    """Name who signed a DER certificate."""
    from cryptography import x509

    return x509.load_der_x509_certificate(certificate).issuer.rfc4514_string()


def blames_issuer(error: ssl.SSLError) -> bool:
    """Tell whether a handshake failed because the certificate's signer isn't trusted."""
    if not isinstance(error, ssl.SSLCertVerificationError):
        return False
    # macOS has codes of its own, and says "is not trusted".
    return getattr(error, "verify_code", None) in _UNKNOWN_ISSUER or "not trusted" in str(error)


def tls_failure(address: Address, error: ssl.SSLError, issuer: str | None) -> NetError:
    """Word a failed handshake for the owner."""
    if blames_issuer(error):
        signer = f'"{issuer[:200]}"' if issuer else "an issuer"
        message = (
            f"The certificate of {address.authority} is signed by {signer}, which isn't trusted here. "
            "If that is your network's or your own authority, set HERDR_LINK_CA_FILE to its certificate."
        )
        return NetError(Kind.TLS, message, issuer=issuer or "unknown")
    reason = (
        getattr(error, "verify_message", None) or getattr(error, "reason", None) or "the handshake broke off"
    )
    return NetError(Kind.TLS, f"TLS with {address.authority} failed: {str(reason).rstrip('.')}.")
