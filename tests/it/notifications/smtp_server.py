"""An SMTP server on loopback: smtp_server.py starttls|implicit|none

It writes its port to `smtp.port`, and each accepted mail as a line of JSON to `mails`.
"""

# The files are tiny, so writing them does not delay the event loop.
# ruff: noqa: ASYNC230
import asyncio
import email
import email.policy
import json
import os
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

MODE = sys.argv[1]


class Handler:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 no such user"
        if address.startswith("full@") and os.path.exists("smtp.full"):
            return "450 4.2.2 mailbox full"
        if os.path.exists("smtp.busy"):
            return "451 come back later"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.strict)
        record = {
            "to": envelope.rcpt_tos,
            "tls": server.transport.get_extra_info("ssl_object") is not None,
            "login": bool(session.authenticated),
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "body": mail.get_content().replace("\r\n", "\n"),
        }
        with open("mails", "a") as mails:
            print(json.dumps(record), file=mails)
        return "250 OK"


def authenticate(server, session, envelope, mechanism, login):
    if os.path.exists("smtp.refusal"):
        with open("smtp.refusal") as refusal:
            return AuthResult(success=False, handled=False, message=refusal.read())
    known = (login.login, login.password) == (b"releases", b"dummy-smtp-password")
    return AuthResult(success=known, handled=False)


async def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server = await asyncio.get_running_loop().create_server(
        lambda: SMTP(
            Handler(),
            hostname="smtp.example.com",
            tls_context=context if MODE == "starttls" else None,
            authenticator=authenticate,
            auth_require_tls=MODE == "starttls",
        ),
        "127.0.0.1",
        0,
        ssl=context if MODE == "implicit" else None,
    )
    with open("smtp.port.new", "w") as port:
        port.write(str(server.sockets[0].getsockname()[1]))
    os.rename("smtp.port.new", "smtp.port")
    await server.serve_forever()


asyncio.run(main())
