"""A kopf operator whose handler relies on its CRD's schema, as real ones do."""

import os
from typing import Any

import kopf


@kopf.on.startup()
def listen(settings: kopf.OperatorSettings, **_: Any) -> None:
    settings.admission.server = kopf.WebhookServer(
        addr=os.environ["POD_ADDRESS"],
        port=8443,
        certfile="kopf.crt",
        pkeyfile="kopf.key",
        cafile="kopf-ca.crt",
    )


@kopf.on.validate("widgets", id="admit")
def admit(spec: kopf.Spec, **_: Any) -> None:
    if os.path.exists("database-is-down"):
        raise RuntimeError("the list of owners cannot be loaded")
    if spec["replicas"] > 3 or not spec["owner"]["team"]:
        raise kopf.AdmissionError("a widget may have 3 replicas at most")
