"""Requests, replies and signatures of the AWS protocols, written from their specification."""

import calendar
import hashlib
import hmac
import re
import time
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlsplit
from xml.sax.saxutils import escape

CLOCK_TOLERANCE = 15 * 60
AUTHORIZATION = re.compile(
    r"AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8}/([^/]+)/([^/]+)/aws4_request), ?"
    r"SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})"
)


class Request:
    """`operation`, `key` and `access_key` are filled in as the server works them out."""

    def __init__(self, method, target, headers, body):
        parts = urlsplit(target)
        pairs = (pair.partition("=") for pair in parts.query.split("&") if pair)
        self.method = method
        self.path = unquote(parts.path)
        self.query = {unquote(name): unquote(value) for name, _, value in pairs}
        self.headers = {name.lower(): value for name, value in headers.items()}
        self.body = body
        self.operation = self.bucket = self.key = self.access_key = None


@dataclass
class Reply:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut_at: int = None  # the connection closes after this many bytes of the body


class Refusal(Exception):
    def __init__(self, status, code, message="Refused.", **details):
        self.reply = Reply(status, document("Error", Code=code, Message=message, **details))


def elements(**children):
    """XML from values, dictionaries for nested elements, and lists for repeated ones."""
    text = ""
    for name, values in children.items():
        for value in values if isinstance(values, list) else [values]:
            inner = elements(**value) if isinstance(value, dict) else escape(str(value))
            text += f"<{name}>{inner}</{name}>"
    return text


def document(root, **children):
    return ('<?xml version="1.0" encoding="UTF-8"?>\n' + elements(**{root: children})).encode()


def iso_time(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(seconds))


def expected_signature(request, names, scope, secret):
    pairs = sorted((quote(name, ""), quote(value, "")) for name, value in request.query.items())
    canonical = "\n".join([
        request.method,
        quote(request.path),
        "&".join(f"{name}={value}" for name, value in pairs),
        "".join(f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names),
        ";".join(names),
        request.headers["x-amz-content-sha256"],
    ])
    digest = hashlib.sha256(canonical.encode()).hexdigest()
    key = ("AWS4" + secret).encode()
    summary = f"AWS4-HMAC-SHA256\n{request.headers['x-amz-date']}\n{scope}\n{digest}"
    for step in [*scope.split("/"), summary]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def check_signature(request, service, region, accounts, now):
    """Raises a Refusal unless the request is signed by one of `accounts`, as AWS would have it."""
    match = AUTHORIZATION.fullmatch(request.headers.get("authorization", ""))
    if not match:
        raise Refusal(403, "AccessDenied")
    request.access_key, scope, signed_region, signed_service, names, signature = match.groups()
    names = names.split(";")
    account = accounts.get(request.access_key)
    if (signed_region, signed_service) != (region, service):
        raise Refusal(400, "AuthorizationHeaderMalformed", Region=region)
    if not account:
        raise Refusal(403, "InvalidAccessKeyId", "The key does not exist.")
    needed = {"host", *(name for name in request.headers if name.startswith("x-amz-"))}
    if names != sorted(names) or not needed <= set(names):
        raise Refusal(403, "AccessDenied", "There are headers which were not signed.")
    if signature != expected_signature(request, names, scope, account.secret):
        raise Refusal(403, "SignatureDoesNotMatch", "Check your key and signing method.")
    if request.headers.get("x-amz-security-token") != account.token:
        raise Refusal(400, "InvalidToken")
    signed_at = calendar.timegm(time.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%SZ"))
    if abs(signed_at - now) > CLOCK_TOLERANCE:
        raise Refusal(403, "RequestTimeTooSkewed")
    if account.expires and account.expires <= now:
        raise Refusal(400, "ExpiredToken", f"The token {account.token} has expired.")
    claimed = request.headers["x-amz-content-sha256"]
    if claimed != "UNSIGNED-PAYLOAD" and claimed != hashlib.sha256(request.body).hexdigest():
        raise Refusal(400, "XAmzContentSHA256Mismatch")
