"""The API server that the tests of the chart share."""

import json

import pytest

from kube import ControlPlane


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("api")) as plane:
        # The Prometheus Operator's kinds, with any spec: the tests look at those themselves.
        for kind in ("ServiceMonitor", "PrometheusRule"):
            name = f"{kind.lower()}s.monitoring.coreos.com"
            schema = {"type": "object",
                      "properties": {"spec": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}}
            plane.apply(json.dumps({
                "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
                "spec": {"group": "monitoring.coreos.com", "scope": "Namespaced",
                         "names": {"kind": kind, "plural": f"{kind.lower()}s"},
                         "versions": [{"name": "v1", "served": True, "storage": True,
                                       "schema": {"openAPIV3Schema": schema}}]}}))
            plane.kubectl("wait", "--for=condition=Established", f"crd/{name}")
        yield plane
