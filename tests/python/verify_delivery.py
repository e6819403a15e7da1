"""Checks one delivery with the Standard Webhooks project's own verifier."""

import json
import sys

from standardwebhooks import Webhook, WebhookVerificationError


def main(secret: str, headers: str, body: str) -> None:
    webhook = Webhook(secret)
    assert webhook.verify(body, json.loads(headers))["type"] == "payment.succeeded"
    try:
        webhook.verify(body.replace("1999", "1"), json.loads(headers))
    except WebhookVerificationError:
        return
    raise AssertionError("a changed body was accepted")


if __name__ == "__main__":
    main(*sys.argv[1:])
