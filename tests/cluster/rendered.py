"""Renders the chart, and reads the result."""

from pathlib import Path
from typing import Any, Mapping

import yaml

from kube import CHART, ControlPlane, documents

Resource = dict[str, Any]

REQUIRED = {"image": {"repository": "registry.example/outboxd"}, "database": {"existingSecret": "outbox-database"},
            "nats": {"url": "nats://nats:4222"}}
EVERYTHING = yaml.safe_load((Path(__file__).parent / "all-values.yaml").read_text())


def render(api: ControlPlane, values: Mapping[str, Any], helm: str = "helm4", release: str = "outboxd",
           chart: Any = CHART) -> str:
    return api.helm(helm, "template", release, chart, values=values).stdout


def objects(api: ControlPlane, values: Mapping[str, Any], **options: Any) -> dict[tuple[str, str], Resource]:
    return {(each["kind"], each["metadata"]["name"]): each for each in documents(render(api, values, **options))}


def pod_of(workload: Resource) -> Resource:
    spec = workload["spec"]
    return spec.get("jobTemplate", workload)["spec"].get("template", workload)


def container_of(workload: Resource) -> Resource:
    return pod_of(workload)["spec"]["containers"][0]


def workloads(rendered: Mapping[tuple[str, str], Resource]) -> list[Resource]:
    return [each for (kind, _), each in rendered.items() if kind in ("Deployment", "Job", "CronJob", "Pod")]


def secret_behind(workload: Resource, variable: str) -> tuple[str, str]:
    """The Secret and key whose content is in the file that a variable names."""
    container = container_of(workload)
    [path] = [each["value"] for each in container["env"] if each["name"] == variable]
    [mount] = [each for each in container["volumeMounts"] if path.startswith(each["mountPath"] + "/")]
    [volume] = [each for each in pod_of(workload)["spec"]["volumes"] if each["name"] == mount["name"]]
    inside = path.removeprefix(mount["mountPath"] + "/")
    if "secret" in volume:
        return volume["secret"]["secretName"], inside
    [found] = [(source["secret"]["name"], item["key"]) for source in volume["projected"]["sources"]
               for item in source["secret"]["items"] if item["path"] == inside]
    return found
