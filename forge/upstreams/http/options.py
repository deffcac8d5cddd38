"""Turns git's proxy and TLS settings into libcurl's options, as git does for a fetch."""

import os
import re
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import pycurl

Options = dict[int, bytes | int]

_PASSED_AS_THEY_ARE = {
    "sslcert": pycurl.SSLCERT,
    "sslcerttype": pycurl.SSLCERTTYPE,
    "sslkey": pycurl.SSLKEY,
    "sslkeytype": pycurl.SSLKEYTYPE,
    "sslcipherlist": pycurl.SSL_CIPHER_LIST,
    "pinnedpubkey": pycurl.PINNEDPUBLICKEY,
    "proxysslcert": pycurl.PROXY_SSLCERT,
    "proxysslkey": pycurl.PROXY_SSLKEY,
}
_PROXY_LOGINS = {
    "basic": pycurl.HTTPAUTH_BASIC,
    "digest": pycurl.HTTPAUTH_DIGEST,
    "negotiate": pycurl.HTTPAUTH_GSSNEGOTIATE,
    "ntlm": pycurl.HTTPAUTH_NTLM,
}
_OLDEST_TLS = {
    "tlsv1": pycurl.SSLVERSION_TLSv1,
    "tlsv1.0": pycurl.SSLVERSION_TLSv1_0,
    "tlsv1.1": pycurl.SSLVERSION_TLSv1_1,
    "tlsv1.2": pycurl.SSLVERSION_TLSv1_2,
    "tlsv1.3": pycurl.SSLVERSION_TLSv1_3,
}
_FALSE = ("false", "no", "off", "0", "")
_CERTIFICATE = re.compile(
    rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END (?:TRUSTED )?CERTIFICATE-----"
)


def curl_options(settings: Mapping[str, str]) -> Options:
    """`settings` come from `http_settings`."""
    verifies = settings.get("sslverify", "true").lower() not in _FALSE
    options: Options = {
        # Set even when empty, or else libcurl would read the environment by rules of its own.
        pycurl.PROXY: os.fsencode(settings["proxy"]),
        pycurl.NOPROXY: os.fsencode(settings["noproxy"]),
        pycurl.PROXYAUTH: _PROXY_LOGINS.get(
            settings.get("proxyauthmethod", ""), pycurl.HTTPAUTH_ANY
        ),
        pycurl.SSL_VERIFYPEER: int(verifies),
        pycurl.SSL_VERIFYHOST: 2 if verifies else 0,
        pycurl.SSLVERSION: _OLDEST_TLS.get(
            settings.get("sslversion", ""), pycurl.SSLVERSION_DEFAULT
        ),
        # Without these, OpenSSL would ask on the terminal for the password of an encrypted key.
        pycurl.KEYPASSWD: b"",
        pycurl.PROXY_KEYPASSWD: b"",
    }
    for key, option in _PASSED_AS_THEY_ARE.items():
        if settings.get(key):
            options[option] = os.fsencode(settings[key])
    for prefix, curl_prefix in (("", ""), ("proxy", "PROXY_")):
        trusted = _authorities(
            settings.get(f"{prefix}sslcainfo"), settings.get(f"{prefix}sslcapath")
        )
        options |= {getattr(pycurl, curl_prefix + name): value for name, value in trusted.items()}
    return options


def _authorities(own_file: str | None, own_folder: str | None) -> dict[str, bytes]:
    """Git's own file and folder of certificates replace those of the system and the variables."""
    system = ssl.get_default_verify_paths()  # follows SSL_CERT_FILE and SSL_CERT_DIR
    file, folder = own_file or system.cafile, own_folder or system.capath
    more: list[Path] = []
    bundle = os.environ.get("CURL_CA_BUNDLE")
    if bundle and bundle != file and not own_file:
        more.append(Path(bundle))
    if own_folder:
        # Git with GnuTLS reads every file there. OpenSSL would read only those named by a hash.
        more += Path(own_folder).glob("*")
    places = {"CAINFO": file, "CAPATH": folder}
    options = {name: os.fsencode(place) for name, place in places.items() if place}
    if more and (joined := _certificates_in([Path(file), *more] if file else more)):
        options["CAINFO_BLOB"] = joined
    return options


def _certificates_in(files: Iterable[Path]) -> bytes:
    found: list[bytes] = []
    for file in files:
        with suppress(OSError):
            found += _CERTIFICATE.findall(file.read_bytes()) if file.is_file() else []
    return b"\n".join(found)
