"""Checks that a webhook comes from someone who knows the secret."""

import base64
import binascii
import hmac
import time

from werkzeug.datastructures import Headers

_MOST_CLOCK_SKEW = 300


def is_authentic(headers: Headers, body: bytes, secret: str) -> bool:
    digest = hmac.new(secret.encode(), body, "sha256").hexdigest()
    expected = {
        "X-Hub-Signature-256": f"sha256={digest}",  # GitHub
        "X-Gitea-Signature": digest,
        "X-Gitlab-Token": secret,
    }
    matches = (_same(headers.get(name, ""), value) for name, value in expected.items())
    return bool(secret) and (any(matches) or _has_signing_token(headers, body, secret))


def _has_signing_token(headers: Headers, body: bytes, secret: str) -> bool:
    """GitLab 19's form, which follows Standard Webhooks."""
    timestamp = headers.get("webhook-timestamp", "")
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
        is_recent = abs(int(timestamp) - int(time.time())) <= _MOST_CLOCK_SKEW
    except (binascii.Error, ValueError):
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode("latin-1") + body
    expected = "v1," + base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
    offered = headers.get("webhook-signature", "").split()
    return bool(key) and is_recent and any(_same(each, expected) for each in offered)


def _same(header: str, expected: str) -> bool:
    return hmac.compare_digest(header.encode("latin-1"), expected.encode())
